#include "model/ops/reduce.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// A thread reduces at most this many elements. Longer rows take several rounds, always in the same order.
constexpr std::int64_t kLongestRound = 128;
/// So few stay a formula, as the sizes of a shape must.
constexpr std::int64_t kMostUnrolled = 8;
/// With fewer threads than this, a GPU waits for each one's loads in turn, so lanes share a row.
constexpr std::int64_t kEnoughThreads = std::int64_t{1} << 17;
/// The operations that find an element's place among sizes that only a run knows.
constexpr std::int64_t kCostOfGaps = 8;

/// The members of Reduce's parameters that are no function of the element.
std::string reduce_declarations(Combiner combiner, DType type) {
  const expr::Code combined(combiner.combine(expr::variable("left", type), expr::variable("right", type)));
  return fmt::format(
      "  static KF_DEVICE Number combine(Number left, Number right) {{\n{}  }}\n"
      "  static KF_DEVICE void store(char* output, int element, Number value) {{ {} }}\n",
      combined.cuda(), expr::cuda_store(type, "output", "element", "value"));
}

/// The lanes that share a row. The host folds a constant's rows one after another.
std::int64_t lanes_for(const Network& network, const Value& matrix) {
  const expr::Code code(flat_element(matrix, element_variable()));
  if (network.reads_only_constants(code) || size_of(matrix.dtype) < 2) return 1;
  const std::int64_t wanted = std::min(kEnoughThreads / matrix.shape()[0], matrix.shape()[1] / 4);
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, 32))));
}

}  // namespace

Value reduced(Network& network, const Value& matrix, Combiner combiner) {
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const DType type = expr::arithmetic_type(matrix.dtype);
  Extents extents = matrix.extents;
  extents.erase(1);
  if (rows == 0 || (rows == 1 && columns <= kMostUnrolled && matrix.extents.empty())) {
    Expr all = combiner.identity(type);
    for (const Expr& element : matrix.elements()) all = cast(combiner.combine(all, element), type);
    return Value::computed(
        matrix.dtype, {rows, 1}, [all](const Index& /*place*/) { return all; }, 1 + columns * matrix.cost);
  }
  const std::int64_t lanes = lanes_for(network, matrix);
  const std::int64_t parts = std::max<std::int64_t>(ceil_div(columns, kLongestRound * lanes), 1);
  const std::int64_t stride = parts * lanes;
  const auto element = [=](const Index& place) {
    const Expr end = matrix.size(1);
    const Expr trips = select(matrix.with(extents).has(place), (end + (stride - 1)) / stride, 0);
    return loop(trips, ceil_div(columns, stride), combiner.identity(type),
                [&](const Expr& i, const Expr& before) {
                  const Expr column = i * stride + place[1];
                  return if_else((end.is_constant() && columns % stride == 0) || column < end,
                                 combiner.combine(before, matrix.at({place[0], column})), before);
                });
  };
  const Value shares = Value::computed(matrix.dtype, {rows, stride}, element);
  Value partial;
  if (lanes == 1) {
    partial = network.compute(shares, type);
  } else {
    const Expr share = flat_element(shares, element_variable());
    const std::string declarations = reduce_declarations(combiner, type);
    // ArgMax and ReduceMax of one tensor share their maximum.
    const auto [made, is_new] = network.computed.try_emplace(
        fmt::format("{} {} {} {}{}", rows, parts, lanes, declarations, key_of(expr::Code(share))));
    if (is_new || network.storages[made->second].kind == Network::Storage::Kind::Output) {
      made->second = network.add_storage(Network::Storage::Kind::Activation, type, {rows, parts}).storage;
      network.add_job({Network::Pattern::Kind::Reduce, rows * stride, lanes}, made->second,
                      {{"compute", share}}, declarations);
    }
    partial = {matrix.dtype, Strided::dense({rows, parts}), {}, made->second, type};
  }
  partial.extents = extents;
  return parts == 1 ? partial : reduced(network, partial, combiner);
}

Value mean_of(Network& network, const Value& matrix) {
  return pointwise([count = matrix.size(1)](const Expr& sum) { return sum / count; },
                   reduced(network, matrix, kSum));
}

Matrix::Matrix(const Value& input, const std::function<bool(std::int64_t)>& is_reduced)
    : order_(counting_to(input.shape().size())) {
  const auto others = std::ranges::stable_partition(order_, std::not_fn(is_reduced));
  const auto kept = static_cast<std::size_t>(others.begin() - order_.begin());
  std::ranges::stable_partition(others, [&](std::size_t axis) { return input.extents.contains(axis); });
  permuted_ = input.permuted(order_);
  for (std::size_t axis = 0; axis < order_.size(); ++axis) {
    (axis < kept ? kept_ : reduced_).push_back(permuted_.shape()[axis]);
    if (axis >= kept && permuted_.extents.contains(axis))
      reduced_extents_[axis - kept] = permuted_.extents.at(axis);
  }
  const auto without_gaps = [own = *this](const Index& place) {
    Index from = place_of(place[0], own.kept_);
    std::ranges::copy(place_within(place[1], own.reduced_, own.reduced_extents_), std::back_inserter(from));
    return own.permuted_.at(from);
  };
  const Shape shape = {product(kept_), product(reduced_)};
  value_ = has_gaps() ? Value::computed(input.dtype, shape, without_gaps, input.cost + kCostOfGaps)
                      : permuted_.reshaped(shape);
  const Index sizes = permuted_.sizes();
  if (!reduced_extents_.empty())
    value_.extents[1] = cast(product_of(std::span(sizes).subspan(kept)), DType::I32);
  if (kept > 0 && permuted_.extents.contains(0))
    value_.extents[0] = sizes[0] * product(std::span(kept_).subspan(1));
}

Value Matrix::restore(const Value& other) const {
  const auto with_gaps = [other, own = *this](const Index& place) {
    const Index along(place.begin() + std::ssize(own.kept_), place.end());
    return other.at(
        {position_within(place, own.kept_, {}), position_within(along, own.reduced_, own.reduced_extents_)});
  };
  const Value tensor =
      has_gaps() ? Value::computed(other.dtype, permuted_.shape(), with_gaps, other.cost + kCostOfGaps)
                 : other.reshaped(permuted_.shape());
  return tensor.with(permuted_.extents).permuted(inverse(order_));
}

Value Matrix::restore_reduced(const Value& column, const Shape& shape) const {
  Value result = column.reshaped(shape);
  for (const auto& [axis, extent] : permuted_.extents) {
    if (axis < kept_.size())
      result.extents[shape.size() == kept_.size() ? axis : static_cast<std::size_t>(order_[axis])] = extent;
  }
  return result;
}

}  // namespace kernfit::ops
