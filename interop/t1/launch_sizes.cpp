#include "interop/t1/launch_sizes.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "interop/t1/kernel_source.h"

namespace kernfit::t1 {

namespace {

/// Kernel Tuner's files name `block_size_y` whether or not it is tuned. It is then the block's size or, where
/// that names it too, Kernel Tuner's default.
Config untuned_block_sizes(const Entry& kernel, const ConfigSpace& space) {
  Config sizes;
  for (const std::string axis : {"x", "y", "z"}) {
    const std::string name = "block_size_" + axis;
    if (std::ranges::count(space.parameters()->names, name) > 0) continue;
    const std::optional<Entry> block = kernel.at("LocalSize").find(axis);
    const std::string text = !block                      ? "1"
                             : block->json().is_string() ? block->text()
                                                         : json_text(block->json());
    sizes[name] = "(" + with_values(text, {{name, axis == "x" ? 256 : 1}}) + ")";
  }
  return sizes;
}

}  // namespace

LaunchSizes::LaunchSizes(const Entry& kernel, const ConfigSpace& space) {
  const std::array<std::string, 3> names = {"X", "Y", "Z"};
  const Config untuned = untuned_block_sizes(kernel, space);
  const auto formula_of = [&](const Entry& entry) {
    if (!entry.json().is_string()) return space.formula(entry);
    const Json text(with_values(entry.text(), untuned));
    return space.formula(entry.holding(text));
  };
  const auto formula = [&](const std::optional<Entry>& entry) {
    return entry ? std::optional(formula_of(*entry)) : std::nullopt;
  };
  const auto along = [&](std::string_view key, std::size_t axis) {
    return formula(axis == 0 ? kernel.at(key).at("X") : kernel.at(key).find(names.at(axis)));
  };

  // Kernel Tuner's files carry a GlobalSize because the schema asks for one, and mean the ProblemSize.
  const std::vector<Entry> problem = kernel.elements_at("ProblemSize");
  const bool has_divisors = std::ranges::any_of(
      names, [&](const std::string& name) { return !kernel.elements_at("GridDiv" + name).empty(); });
  const bool by_problem = !problem.empty();
  if (has_divisors && problem.empty()) kernel.refuse("GridDivX, GridDivY and GridDivZ need a ProblemSize");
  const std::optional<Entry> type = kernel.find("GlobalSizeType");
  const bool counts_threads = by_problem || (type && type->choice({"CUDA", "OpenCL", "Vulkan"}) == "OpenCL");

  for (std::size_t i = 0; i < axes_.size(); ++i) {
    Axis& axis = axes_.at(i);
    axis.block = along("LocalSize", i);
    if (!by_problem) axis.extent = along("GlobalSize", i);
    if (by_problem && i < problem.size()) axis.extent = formula(problem[i]);
    for (const Entry& divisor : kernel.elements_at("GridDiv" + names.at(i)))
      axis.divisors.push_back(formula_of(divisor));
    if (axis.divisors.empty() && counts_threads && axis.block) axis.divisors.push_back(*axis.block);
  }
  shared_ = formula(kernel.find("SharedMemory"));
}

Launch LaunchSizes::at(KnobValues values) const {
  Launch launch{.dynamic_shared = shared_ ? shared_->size_at(values) : 0};
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_.at(i);
    launch.block.at(i) = axis.block ? axis.block->size_at(values) : 1;
    std::int64_t divisor = 1;
    for (const Formula& factor : axis.divisors)
      divisor = saturating_multiply(divisor, factor.size_at(values));
    launch.grid.at(i) = divisor > 0 ? ceil_div(axis.extent ? axis.extent->size_at(values) : 1, divisor) : 0;
  }
  return launch;
}

}  // namespace kernfit::t1
