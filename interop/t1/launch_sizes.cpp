#include "interop/t1/launch_sizes.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace kernfit::t1 {

LaunchSizes::LaunchSizes(const Entry& kernel, const ConfigSpace& space) {
  const std::array<std::string, 3> names = {"X", "Y", "Z"};
  const auto formula = [&](const std::optional<Entry>& entry) {
    return entry ? std::optional(space.formula(*entry)) : std::nullopt;
  };
  const auto along = [&](std::string_view key, std::size_t axis) {
    return formula(axis == 0 ? kernel.at(key).at("X") : kernel.at(key).find(names.at(axis)));
  };

  // Kernel Tuner's files carry a GlobalSize because the schema asks for one, and mean the ProblemSize.
  const std::vector<Entry> problem = kernel.elements_at("ProblemSize");
  const bool has_divisors = std::ranges::any_of(
      names, [&](const std::string& name) { return !kernel.elements_at("GridDiv" + name).empty(); });
  const bool by_problem = !problem.empty() && (has_divisors || !kernel.find("GlobalSize"));
  if (has_divisors && problem.empty()) kernel.refuse("GridDivX, GridDivY and GridDivZ need a ProblemSize");
  const std::optional<Entry> type = kernel.find("GlobalSizeType");
  const bool counts_threads = by_problem || (type && type->choice({"CUDA", "OpenCL", "Vulkan"}) == "OpenCL");

  for (std::size_t i = 0; i < axes_.size(); ++i) {
    Axis& axis = axes_.at(i);
    axis.block = along("LocalSize", i);
    if (!by_problem) axis.extent = along("GlobalSize", i);
    if (by_problem && i < problem.size()) axis.extent = formula(problem[i]);
    for (const Entry& divisor : kernel.elements_at("GridDiv" + names.at(i)))
      axis.divisors.push_back(space.formula(divisor));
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
