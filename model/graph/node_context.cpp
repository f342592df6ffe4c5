#include "model/graph/node_context.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/ir/expr_code.h"

namespace kernfit {
namespace {

// Far beyond any real tensor, and small enough that rules can add and multiply sizes freely.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 40;
constexpr std::size_t kHighestRank = 32;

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

const HostTensor& NodeContext::data(std::size_t index) const {
  const Tensor& tensor = input(index);
  if (!tensor.values) throw NotKnown{};
  return *tensor.values;
}

Shape NodeContext::integers(std::size_t index) const {
  const HostTensor& given = data(index);
  Shape integers;
  // The lowest one could not be negated.
  for (std::int64_t i = 0; i < given.elements(); ++i)
    integers.push_back(std::max(
        static_cast<std::int64_t>(cast(expr::element_of(given, i), DType::I64)->number.integer), -INT64_MAX));
  return integers;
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

void NodeContext::yield_selection(Shape shape, Selection selection) {
  const std::size_t output = yielded_;
  // A step that is never taken may be as large as any integer.
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1)
      selection.axes[axis].step = std::clamp<std::int64_t>(selection.axes[axis].step, -1, 1);
  }
  yield(std::move(shape));
  if (output < outputs_.size()) outputs_[output].selection = std::move(selection);
}

void NodeContext::yield(Shape shape, std::optional<int> type) {
  const auto is_sound = [](std::int64_t size) { return size >= 0 && size <= kLargestSize; };
  if (shape.size() > kHighestRank || !std::ranges::all_of(shape, is_sound)) {
    throw Mismatch(fmt::format("its output would have the shape {}", shape_text(shape)));
  }
  if (yielded_ < outputs_.size()) outputs_[yielded_++] = {type ? *type : input(0).type, std::move(shape)};
}

std::size_t axis_in(std::int64_t axis, std::size_t rank) {
  const std::int64_t index = axis < 0 ? axis + static_cast<std::int64_t>(rank) : axis;
  if (index < 0 || std::cmp_greater_equal(index, rank)) {
    throw Mismatch(fmt::format("axis {} is out of range for rank {}", axis, rank));
  }
  return static_cast<std::size_t>(index);
}

Shape counting_to(std::size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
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

}  // namespace kernfit
