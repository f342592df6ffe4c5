#include "tests/support/ranged_cases.h"

#include <algorithm>

#include "core/text.h"
#include "kernels/ops/ranged_workload.h"
#include "tests/support/random_workloads.h"

namespace kernfit::test {
namespace {

std::optional<RangedWorkload> ranged_attention(const Operation& operation, SizeRanges& ranges) {
  RangedWorkload::Keys keys;
  for (const std::string key : {"b", "s", "kv"}) {
    const std::int64_t most =
        parse_integer(between(operation.workload(), (key == "b" ? ":" : ",") + key + "=", ",")).value_or(1);
    if (most == 1) continue;
    if (key != "kv" || !keys.contains("s") || most != ranges.back().most) ranges.push_back({key, 1, most});
    keys[key] = Extent::of_size(ranges.size() - 1);
  }
  const bool has_mask_for_each =
      contains(operation.workload(), "bias=") && !contains(operation.workload(), "bias=1x");
  if (has_mask_for_each) keys["bias"] = keys["b"];
  return keys.empty() ? std::nullopt : RangedWorkload::of(operation, keys, ranges);
}

/// With the widest range that its keys allow.
std::optional<RangedWorkload> ranged_form(const Operation& operation, SizeRanges& ranges) {
  if (operation.op() == "attention") return ranged_attention(operation, ranges);
  // Weights that are packed for each matrix would change with the sizes.
  if (contains(operation.workload(), "weights=packed") && !contains(operation.workload(), "matmul:b=1,"))
    return std::nullopt;
  for (std::int64_t most = 512; most > 1; --most) {
    ranges = {{"n", 1, most}};
    if (auto ranged = RangedWorkload::of(operation, {{RangedWorkload::kLeading, Extent::of_size(0)}}, ranges))
      return ranged;
  }
  return std::nullopt;
}

/// What the runtime makes of a plan, with buffers that end where the run's tensors do.
void resize(Plan& plan, const std::vector<std::int64_t>& sizes, const Operation& of_run) {
  for (const Buffer& buffer : of_run.program().plan.buffers)
    *std::ranges::find(plan.buffers, buffer.name, &Buffer::name) = buffer;
  for (Scalar& scalar : plan.scalars) {
    if (scalar.extent) scalar.value = real(scalar.extent->at(sizes));
  }
  for (Launch& launch : plan.launches)
    launch.grid[0] = std::min(launch.grid[0], launch.blocks.value_or(launch.grid[0]).at(sizes));
  for (TensorMap& map : plan.maps) {
    for (const auto& [axis, size] : map.size_extents) map.sizes[axis] = size.at(sizes);
    for (const auto& [axis, stride] : map.stride_extents) map.strides[axis] = stride.at(sizes);
  }
}

}  // namespace

RandomCase ranged_case(const std::string& op, const std::string& family, const Target& target,
                       std::int64_t most_flops, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  while (true) {
    const RandomCase largest = random_case(op, family, target, most_flops, random());
    SizeRanges ranges;
    const std::optional<RangedWorkload> ranged = ranged_form(*largest.operation, ranges);
    if (!ranged) continue;
    Outcome<Emitted> outcome =
        ranged->emit(*largest.operation, largest.operation->schedule(largest.config), target);
    if (const auto* rejection = std::get_if<Rejection>(&outcome)) {
      if (op == "attention" && contains(rejection->findings.front().message, "in one tensor")) continue;
      throw std::logic_error(largest.describe() + ": " + rejection->findings.front().message);
    }
    const auto sizes = mapped(ranges, [&](const SizeRange& range) {
      return 1 + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(range.most));
    });
    const OperationPtr of_run = try_parse_workload(ranged->workload_at(
        mapped(ranged->variables(), [&](const Extent& variable) { return variable.at(sizes); })));
    if (!of_run || sizes == most_of(ranges)) continue;
    auto& emitted = std::get<Emitted>(outcome);
    resize(emitted.plan, sizes, *of_run);
    Config config = largest.config;
    config["made_for"] = ranged->keys_at(ranged->largest());
    return {of_run, config, std::move(emitted)};
  }
}

}  // namespace kernfit::test
