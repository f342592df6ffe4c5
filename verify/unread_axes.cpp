#include <algorithm>
#include <optional>

#include "core/text.h"
#include "verify/verify_file.h"

namespace kernfit {
namespace {

using Names = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Names prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool executes(const PtxKernel& kernel, Names prefixes) {
  return std::ranges::any_of(kernel.instructions,
                             [&](const auto& entry) { return starts_with_any(entry.first, prefixes); });
}

bool reads(const PtxKernel& kernel, Names prefixes) {
  return std::ranges::any_of(kernel.special_registers,
                             [&](const std::string& name) { return starts_with_any(name, prefixes); });
}

/// The line of a plain store that can reach global memory.
std::optional<SourceLine> store_of(const PtxKernel& kernel) {
  for (const auto& [instruction, line] : kernel.instructions) {
    const bool elsewhere = contains(instruction, ".shared") || contains(instruction, ".local") ||
                           contains(instruction, ".param");
    if (starts_with_any(instruction, {"st.", "sust.", "wmma.store"}) && !elsewhere) return line;
  }
  return std::nullopt;
}

/// Another way in which threads (or else blocks) that differ only on an unread axis could tell themselves
/// apart.
std::string_view other_identity(const PtxKernel& kernel, bool threads) {
  if (executes(kernel, {"atom.", "red."})) return "uses atomics, which may hand out the work";
  if (reads(kernel, {"%smid", "%clock", "%globaltimer", "%warpid"})) return "reads where or when it runs";
  if (kernel.calls_unknown_code) return "calls code that cannot be inspected";
  if (!threads) {
    return reads(kernel, {"%cluster"}) || executes(kernel, {"clusterlaunchcontrol", "getctarank"})
               ? "reads its place in a cluster"
               : "";
  }
  if (reads(kernel, {"%lane"})) return "reads its lane id";
  const Names collective = {"mma.",       "wmma.",  "wgmma.", "tcgen05.", "ldmatrix.", "stmatrix.",
                            "movmatrix.", "elect.", "shfl.",  "redux.",   "mbarrier."};
  return executes(kernel, collective) ? "uses instructions that spread over a warp" : "";
}

void check_axis(const PtxKernel& kernel, bool threads, char axis, std::int64_t size, Verification& result) {
  const std::string special = threads ? "%tid" : "%ctaid";
  if (size == 1 || kernel.special_registers.contains(special) ||
      kernel.special_registers.contains(special + '.' + axis))
    return;
  const std::optional<SourceLine> store = store_of(kernel);
  const std::string_view doubt = other_identity(kernel, threads);
  const std::string index = fmt::format("{}.{}", threads ? "threadIdx" : "blockIdx", axis);
  const std::string extent = fmt::format("{}.{}", threads ? "blockDim" : "gridDim", axis);
  const SourceLine where = store.value_or(kernel.start);
  Finding finding{.verdict = Verdict::MissingBind,
                  .message = fmt::format("{} is {}, but the kernel never reads {}", extent, size, index),
                  .fix = fmt::format("use {} to choose each {}'s elements, or launch with {} = 1", index,
                                     threads ? "thread" : "block", extent),
                  .subject = index,
                  .file = where.file,
                  .line = where.line};
  if (store && doubt.empty()) {
    finding.message +=
        fmt::format(", so those {} repeat each other's stores", threads ? "threads" : "blocks");
    result.findings.push_back(std::move(finding));
  } else {
    finding.message +=
        fmt::format("; that may be meant, since it {}", doubt.empty() ? "stores nothing" : doubt);
    result.warnings.push_back(std::move(finding));
  }
}

}  // namespace

void check_unread_axes(const PtxKernel& kernel, const Launch& launch, Verification& result) {
  for (const bool threads : {true, false}) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      check_axis(kernel, threads, "xyz"[axis], (threads ? launch.block : launch.grid).at(axis), result);
    }
  }
}

}  // namespace kernfit
