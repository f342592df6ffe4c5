#include "tuner/graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"

namespace kernfit {

bool is_floating(int type) {
  return type == kFloat || type == kFloat16 || type == kDouble || type == kBfloat16;
}

const Attribute* Node::find(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  return found != attributes.end() ? &found->second : nullptr;
}

double Node::number(std::string_view attribute, double fallback) const {
  const Attribute* found = find(attribute);
  return found != nullptr && !found->numbers.empty() ? found->numbers.front() : fallback;
}

std::int64_t Node::integer(std::string_view attribute, std::int64_t fallback) const {
  return to_integer(number(attribute, static_cast<double>(fallback)));
}

Shape Node::integers(std::string_view attribute, Shape fallback) const {
  const Attribute* found = find(attribute);
  if (found == nullptr) return fallback;
  Shape values(found->numbers.size());
  std::ranges::transform(found->numbers, values.begin(), to_integer);
  return values;
}

std::string Node::text(std::string_view attribute, std::string_view fallback) const {
  const Attribute* found = find(attribute);
  return found != nullptr && !found->text.empty() ? found->text : std::string(fallback);
}

std::string Node::describe() const {
  return fmt::format("{} node '{}'", printable(op),
                     printable(name.empty() && !outputs.empty() ? outputs.front() : name));
}

const Tensor& Graph::tensor(const std::string& name) const {
  static const Tensor unknown;
  for (const Graph* scope = this; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->tensors.find(name); found != scope->tensors.end()) return found->second;
  }
  return unknown;
}

std::int64_t to_integer(double value) {
  constexpr double kLimit = 0x1p63;
  if (std::isnan(value)) return 0;
  if (std::abs(value) >= kLimit) return value > 0 ? INT64_MAX : -INT64_MAX;
  return static_cast<std::int64_t>(value);
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace kernfit
