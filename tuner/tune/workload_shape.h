#pragma once

#include <map>
#include <string>
#include <string_view>

namespace kernfit {

/// A workload's canonical text, taken apart.
class WorkloadShape {
 public:
  explicit WorkloadShape(std::string_view workload);

  /// About 1 for each doubling of a size. Another epilogue counts for little, and another type or operator
  /// for much.
  [[nodiscard]] double distance_to(const WorkloadShape& other) const;

 private:
  /// Empty for a key that it lacks.
  [[nodiscard]] std::string_view at(std::string_view key) const;

  std::string op_;
  std::map<std::string, std::string, std::less<>> keys_;
};

}  // namespace kernfit
