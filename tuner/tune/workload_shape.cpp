#include "tuner/tune/workload_shape.h"

#include <cmath>

#include "core/text.h"

namespace kernfit {
namespace {

constexpr double kOtherOperator = 20;

double distance_between(std::string_view key, std::string_view left, std::string_view right) {
  if (left == right) return 0;
  if (key == "epilogue") return 0.1;
  if (key == "dtype") return 8;
  const double first = parse_number(left).value_or(0);
  const double second = parse_number(right).value_or(0);
  return first > 0 && second > 0 ? std::abs(std::log2(first / second)) : 0.5;
}

}  // namespace

WorkloadShape::WorkloadShape(std::string_view workload) : op_(workload.substr(0, workload.find(':'))) {
  for (const std::string_view pair : split(workload.substr(std::min(op_.size() + 1, workload.size())), ','))
    keys_.emplace(pair.substr(0, pair.find('=')), between(pair, "=", ","));
}

std::string_view WorkloadShape::at(std::string_view key) const {
  const auto found = keys_.find(key);
  return found != keys_.end() ? std::string_view(found->second) : "";
}

double WorkloadShape::distance_to(const WorkloadShape& other) const {
  if (op_ != other.op_) return kOtherOperator + distance_between("dtype", at("dtype"), other.at("dtype"));
  double distance = 0;
  for (const auto& [key, value] : keys_) distance += distance_between(key, value, other.at(key));
  return distance;
}

}  // namespace kernfit
