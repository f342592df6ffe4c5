#include "model/graph/node_context.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

// Far beyond any real tensor, and small enough that rules can add and multiply sizes freely.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 40;
constexpr std::size_t kHighestRank = 32;

double in_type(double value, int type) {
  if (type == kBool) return value != 0 ? 1 : 0;
  if (!is_floating(type)) return std::trunc(value);
  return type == kDouble ? value : static_cast<float>(value);
}

}  // namespace

const Tensor& NodeContext::input(std::size_t index) const {
  if (!node_.has_input(index)) throw Mismatch(fmt::format("its input {} is missing", index));
  return graph_.tensor(node_.inputs[index]);
}

const Shape& NodeContext::shape(std::size_t index) const {
  const Tensor& tensor = input(index);
  if (!tensor.shape) throw NotKnown{};
  return *tensor.shape;
}

const std::vector<double>& NodeContext::values(std::size_t index) const {
  const Tensor& tensor = input(index);
  if (!tensor.values) throw NotKnown{};
  return *tensor.values;
}

Shape NodeContext::integers(std::size_t index) const {
  Shape integers(values(index).size());
  std::ranges::transform(values(index), integers.begin(), to_integer);
  return integers;
}

double NodeContext::at(std::size_t index, const Shape& place) const {
  const Shape& sizes = shape(index);
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::int64_t position = sizes[axis] == 1 ? 0 : place.at(place.size() - sizes.size() + axis);
    expect(position >= 0 && position < sizes[axis], "an index is out of range");
    offset = offset * sizes[axis] + position;
  }
  return values(index).at(static_cast<std::size_t>(offset));
}

std::optional<Shape> NodeContext::operand(std::string_view attribute, std::size_t index) const {
  if (node_.find(attribute) != nullptr) return node_.integers(attribute);
  return node_.has_input(index) ? std::optional(integers(index)) : std::nullopt;
}

Shape NodeContext::required_operand(std::string_view attribute, std::size_t index) const {
  std::optional<Shape> given = operand(attribute, index);
  if (!given) throw Mismatch(fmt::format("'{}' is missing", attribute));
  return *given;
}

void NodeContext::yield(Shape shape, const Element& element, std::optional<int> type) {
  const int result_type = type ? *type : input(0).type;
  const bool sound = std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; });
  std::optional<std::vector<double>> folded;
  if (element && sound && product(shape) <= most_folded_) {
    try {
      std::vector<double> all;
      for_each_place(shape, [&](const Shape& place) { all.push_back(in_type(element(place), result_type)); });
      folded = std::move(all);
    } catch (const NotKnown&) {
      folded.reset();
    }
  }
  yield_values(std::move(shape), std::move(folded), result_type);
}

void NodeContext::yield_selection(Shape shape, Selection selection) {
  const std::size_t output = yielded_;
  // A step that is never taken may be as large as any integer.
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1)
      selection.axes[axis].step = std::clamp<std::int64_t>(selection.axes[axis].step, -1, 1);
  }
  yield(std::move(shape), [&](const Shape& place) {
    Shape source = selection.start;
    for (std::size_t axis = 0; const auto [along, step] : selection.axes) {
      if (step != 0) source[along] += place[axis] * step;
      ++axis;
    }
    return at(0, source);
  });
  if (output < outputs_.size()) outputs_[output].selection = std::move(selection);
}

void NodeContext::yield_values(Shape shape, std::optional<std::vector<double>> values, int type) {
  const auto is_sound = [](std::int64_t size) { return size >= 0 && size <= kLargestSize; };
  if (shape.size() > kHighestRank || !std::ranges::all_of(shape, is_sound)) {
    throw Mismatch(fmt::format("its output would have the shape {}", shape_text(shape)));
  }
  if (yielded_ == outputs_.size()) return;
  const bool constant = values.has_value() && !values->empty();
  outputs_[yielded_++] = {type, std::move(shape), constant, std::move(values)};
}

const Rule* rule_for(const std::string& op) {
  static const Rules rules = [] {
    Rules all;
    add_arithmetic_rules(all);
    add_layer_rules(all);
    add_movement_rules(all);
    return all;
  }();
  const auto found = rules.find(op);
  return found != rules.end() ? &found->second : nullptr;
}

void expect(bool holds, std::string_view what_is_wrong) {
  if (!holds) throw Mismatch(std::string(what_is_wrong));
}

std::size_t axis_in(std::int64_t axis, std::size_t rank) {
  const std::int64_t index = axis < 0 ? axis + static_cast<std::int64_t>(rank) : axis;
  if (index < 0 || std::cmp_greater_equal(index, rank)) {
    throw Mismatch(fmt::format("axis {} is out of range for rank {}", axis, rank));
  }
  return static_cast<std::size_t>(index);
}

Shape broadcast(const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  const Shape& shorter = left.size() >= right.size() ? right : left;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = result[result.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    if (size != shorter[axis] && shorter[axis] != 1) {
      throw Mismatch(fmt::format("{} and {} do not broadcast", shape_text(left), shape_text(right)));
    }
  }
  return result;
}

void for_each_place(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape place(shape.size());
  for (std::int64_t left = product(shape); left > 0; --left) {
    visit(place);
    for (std::size_t axis = shape.size(); axis-- > 0; place[axis] = 0) {
      if (++place[axis] < shape[axis]) break;
    }
  }
}

}  // namespace kernfit
