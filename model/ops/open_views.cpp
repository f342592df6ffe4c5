// Reshapes and selections where a size or a parameter depends on the data, or on a run's sizes.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ir/expr_extent.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

Index reshape_sizes(const Lowering& lowering, const Value& input) {
  Index sizes = lowering.open_operand("shape", 1);
  const Shape at_capacity = lowering.required_operand("shape", 1);
  std::size_t open = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (at_capacity[axis] == 0 && lowering.node().integer("allowzero", 0) == 0)
      sizes[axis] = input.size(axis);
    if (!lowering.network().proves(
            equal(sizes[axis], at_capacity[axis] == 0 ? lowering.output_shape()[axis] : at_capacity[axis])))
      ++open;
  }
  if (const auto rest = std::ranges::find(at_capacity, -1); rest != at_capacity.end()) {
    const auto axis = static_cast<std::size_t>(rest - at_capacity.begin());
    sizes[axis] = 1;
    // A count of 0 would leave the quotient undefined, so it is fixed where the other sizes hold all counts.
    const Expr quotient = product_of(input.sizes()) / product_of(sizes);
    const bool follows_ranges =
        !lowering.network().ranges.empty() && expr::extent_of(quotient, lowering.network().ranges);
    sizes[axis] = open >= input.extents.size() && !follows_ranges ? lowering.output_shape()[axis] : quotient;
  }
  return sizes;
}

/// For the operators that add or drop axes of size 1.
Index squeezed_sizes(const Lowering& lowering, const Value& input) {
  const Shape& shape = lowering.output_shape();
  const bool adds = shape.size() > input.shape().size();
  const Shape& longer = adds ? shape : input.shape();
  const bool keeps_all = shape.size() == input.shape().size() && lowering.node().op != "Squeeze";
  const std::optional<Shape> given = keeps_all ? Shape{} : lowering.operand("axes", 1);
  Index sizes;
  for (std::size_t axis = 0, from = 0; axis < longer.size(); ++axis) {
    const bool is_unit =
        given ? std::ranges::any_of(*given,
                                    [&](std::int64_t each) { return axis_in(each, longer.size()) == axis; })
              : longer[axis] == 1;
    if (!given && !is_unit && lowering.network().has_ranges(input) && input.extents.contains(from))
      lowering.network().require(input.size(from) > 1, "it drops an axis that it keeps at other sizes");
    if (!is_unit || adds) sizes.push_back(is_unit ? 1 : input.size(from));
    if (!is_unit || !adds) ++from;
  }
  return sizes;
}

Index reshaped_sizes(const Lowering& lowering, const Value& input) {
  if (lowering.node().op == "Reshape") return reshape_sizes(lowering, input);
  if (lowering.node().op != "Flatten") return squeezed_sizes(lowering, input);
  const Index sizes = input.sizes();
  const std::int64_t given = lowering.node().integer("axis", 1);
  const std::size_t axis = given == std::ssize(sizes) ? sizes.size() : axis_in(given, sizes.size());
  return {product_of(std::span(sizes).first(axis)), product_of(std::span(sizes).subspan(axis))};
}

/// The product of the sizes before the one open axis; -1 if there is none, and -2 if there are several.
std::int64_t before_open_axis(const Value& value) {
  if (value.extents.size() != 1) return value.extents.empty() ? -1 : -2;
  return product(std::span(value.shape()).first(value.extents.begin()->first));
}

/// `direct` is the reshape at the largest sizes. Nothing if a size depends on the data too.
std::optional<Value> ranged_reshape(const Network& network, const Value& input, const Value& direct) {
  const RangedShape from = network.ranged_shape(input);
  const RangedShape to = network.ranged_shape(direct);
  if (extents_from(from).size() < input.extents.size() || extents_from(to).size() < direct.extents.size())
    return std::nullopt;
  if (merged_axes(from) == merged_axes(to)) return direct;
  if (network.is_packed(input, input.stored) && input.view.offset == 0) return network.unpacked(input, to);
  const auto element = [input, shape = direct.shape(), extents = direct.extents](const Index& place) {
    return input.at(place_within(position_within(place, shape, extents), input.shape(), input.extents));
  };
  return Value::computed(input.dtype, direct.shape(), element, input.cost + 8).with(direct.extents);
}

Value open_reshape(const Lowering& lowering, const Value& input) {
  const Shape& shape = lowering.output_shape();
  const Index sizes = reshaped_sizes(lowering, input);
  lowering.network().require_equal(product_of(sizes), product_of(input.sizes()),
                                   "its shape does not suit a size that depends on the data");
  Value direct = input.reshaped(shape).with(lowering.extents_of(sizes));
  if (lowering.network().has_ranges(input)) {
    if (std::optional<Value> result = ranged_reshape(lowering.network(), input, direct)) return *result;
  }
  const std::int64_t before = before_open_axis(input);
  if (before != -2 && (before == before_open_axis(direct) || before == -1 || direct.extents.empty()))
    return direct;
  // The elements within the extents are not where the capacities would put them.
  const auto element = [input, sizes = direct.sizes()](const Index& place) {
    Expr position = 0;
    for (std::size_t axis = 0; axis < place.size(); ++axis) position = position * sizes[axis] + place[axis];
    Index from(input.shape().size());
    for (std::size_t axis = from.size(); axis-- > 0; position = position / input.size(axis))
      from[axis] = position % input.size(axis);
    return input.at(from);
  };
  return Value::computed(input.dtype, shape, element, input.cost + 8).with(direct.extents);
}

/// A selection at run time.
struct Cut {
  /// By the input's axis.
  Index start;
  /// By the output's.
  Index sizes;
};

void slice_cut(const Lowering& lowering, const Value& input, const Selection& selection, Cut& cut) {
  const Index starts = lowering.open_operand("starts", 1);
  const Index ends = lowering.open_operand("ends", 2);
  const Shape axes = lowering.operand("axes", 3).value_or(counting_to(starts.size()));
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::size_t axis = axis_in(axes[i], input.shape().size());
    const std::int64_t step = lowering.operand("steps", 4).value_or(Shape(starts.size(), 1))[i];
    const Expr size = cast(input.size(axis), DType::I64);
    const auto bound = [&](const Expr& index, std::int64_t least) -> Expr {
      // The usual two, in the forms that keep an extent the same expression.
      if (index.is_constant() && step > 0 &&
          (index->number.integer == 0 || index->number.integer >= input.shape()[axis]))
        return index->number.integer == 0 ? 0 : size;
      return max(least, min(select(index < 0, index + size, index), step > 0 ? size : size - 1));
    };
    const Expr first = bound(starts[i], 0);
    const Expr end = bound(ends[i], step > 0 ? 0 : -1);
    const std::int64_t stride = std::min<std::int64_t>(std::abs(step), INT32_MAX);
    const bool from_zero = first.is_constant() && first->number.integer == 0;
    cut.sizes[axis] =
        step == 1 && from_zero
            ? end
            : select(size > 0, max(0, ((step > 0 ? end - first : first - end) + (stride - 1)) / stride), 0);
    // Where the slice is empty, its start does not matter.
    const bool is_fixed =
        lowering.network().proves(equal(cut.sizes[axis], 0) || equal(first, selection.start[axis]));
    if (!is_fixed) cut.start[axis] = first;
  }
}

void split_cut(const Lowering& lowering, const Value& input, std::size_t output, Cut& cut) {
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), input.shape().size());
  const Index parts = lowering.open_operand("split", 1);
  expect(!parts.empty() || !input.extents.contains(axis),
         "it splits evenly an axis whose size depends on the data");
  cut.sizes[axis] = parts.empty() ? lowering.output_shape(output)[axis] : parts.at(output);
  if (parts.empty()) return;
  Expr total = 0;
  for (std::size_t i = 0; i < parts.size(); total = total + parts[i++]) {
    if (i == output) cut.start[axis] = total;
  }
  lowering.network().require_equal(total, input.size(axis),
                                   "its parts do not add up to a size that depends on the data");
}

void expand_cut(const Lowering& lowering, const Value& input, Cut& cut) {
  const Index wanted = lowering.open_operand("", 1);
  for (std::size_t back = 1; back <= cut.sizes.size(); ++back) {
    const Expr want = back <= wanted.size() ? wanted[wanted.size() - back] : 1;
    const std::size_t axis = input.shape().size() - back;
    const bool repeats =
        back > input.shape().size() || (input.shape()[axis] == 1 && !input.extents.contains(axis));
    cut.sizes[cut.sizes.size() - back] = repeats ? want : input.size(axis);
    if (!repeats && !lowering.network().proves(equal(want, 1)))
      lowering.network().require_equal(want, input.size(axis),
                                       "its shape does not suit a size that depends on the data");
  }
}

void gather_cut(const Lowering& lowering, const Value& input, Cut& cut) {
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), input.shape().size());
  const std::int64_t index = lowering.integers(1)[0];
  lowering.network().require(input.size(axis) >= (index < 0 ? -index : index + 1),
                             "an index is past a size that depends on the data");
  if (index < 0) cut.start[axis] = input.size(axis) + index;
}

Value open_selection(const Lowering& lowering, const Value& input, const Tensor& tensor,
                     const Selection& selection, std::size_t output) {
  const Shape& shape = lowering.output_shape(output);
  Cut cut{{selection.start.begin(), selection.start.end()}};
  for (std::size_t axis = 0; const auto [along, step] : selection.axes)
    cut.sizes.push_back(step == 0 ? shape[axis++] : (++axis, input.size(along)));
  const std::string& op = lowering.node().op;
  if (op == "Slice") slice_cut(lowering, input, selection, cut);
  if (op == "Split") split_cut(lowering, input, output, cut);
  if (op == "Expand") expand_cut(lowering, input, cut);
  if (op == "Gather") gather_cut(lowering, input, cut);
  const Extents extents = lowering.extents_of(cut.sizes, output);
  const auto is_assumed = [&](const Expr& start, std::int64_t assumed) {
    return expr::extent_of(start, lowering.network().ranges) == assumed;
  };
  if (const std::optional<Strided> view = tensor.view_from(input.view);
      view && std::ranges::equal(cut.start, selection.start, is_assumed))
    return input.viewed(*view).with(extents);
  const auto element = [input, start = cut.start, axes = selection.axes](const Index& place) {
    Index from = start;
    for (std::size_t axis = 0; axis < place.size(); ++axis)
      from[axes[axis].along] = from[axes[axis].along] + place[axis] * axes[axis].step;
    for (std::size_t axis = 0; axis < from.size(); ++axis)
      from[axis] = cast(clamp(from[axis], 0, input.shape()[axis] - 1), DType::I32);
    return input.at(from);
  };
  return Value::computed(input.dtype, shape, element, input.cost + 4).with(extents);
}

}  // namespace

Value open_view(const Lowering& lowering, std::size_t output) {
  const Value input = lowering.open_value(0);
  const Tensor& tensor = lowering.graph().tensor(lowering.node().outputs[output]);
  return tensor.selection ? open_selection(lowering, input, tensor, *tensor.selection, output)
                          : open_reshape(lowering, input);
}

}  // namespace kernfit::ops
