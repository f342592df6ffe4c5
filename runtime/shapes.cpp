#include "runtime/shapes.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace kernfit {
namespace {

/// The range that an input's axis is, if it is one.
const Extent::Factor* range_of(const Bundle::Tensor& input, std::size_t axis) {
  if (input.sizes.empty() || input.sizes[axis].is_constant()) return nullptr;
  return &input.sizes[axis].terms().rbegin()->first.front();
}

bool is_within(const Bundle::Tensor& input, const std::int64_t* shape, const SizeRanges& ranges) {
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    const Extent::Factor* range = range_of(input, axis);
    if (shape[axis] > input.shape[axis] ||
        shape[axis] < (range != nullptr ? ranges[range->size].least : input.shape[axis]))
      return false;
  }
  return true;
}

/// Throws for two axes that are one size, and differ.
void require_agreement(const Bundle& bundle, InputShapes shapes) {
  std::map<std::size_t, std::pair<std::string_view, std::int64_t>> first;
  for (std::size_t i = 0; i < bundle.inputs.size(); ++i) {
    const Bundle::Tensor& input = bundle.inputs[i];
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      const Extent::Factor* range = range_of(input, axis);
      if (range == nullptr) continue;
      const auto [name, size] = first.try_emplace(range->size, input.name, shapes[i][axis]).first->second;
      if (size != shapes[i][axis])
        throw input_error("the inputs disagree on the size '{}': it is {} in '{}', and {} on axis {} of '{}'",
                          printable(bundle.ranges[range->size].name), size, printable(name), shapes[i][axis],
                          axis, printable(input.name));
    }
  }
}

}  // namespace

std::vector<std::int64_t> least_shape(const Bundle::Tensor& tensor, const SizeRanges& ranges) {
  return tensor.sizes.empty()
             ? tensor.shape
             : mapped(tensor.sizes, [&](const Extent& size) { return size.bounds(ranges).first; });
}

std::string shape_text(const Bundle::Tensor& tensor, const SizeRanges& ranges) {
  std::vector<std::string> sizes;
  for (const std::int64_t least : least_shape(tensor, ranges)) {
    const std::int64_t most = tensor.shape[sizes.size()];
    const bool is_open = std::ssize(sizes) == tensor.open_axis;
    sizes.push_back(least < most || is_open ? fmt::format("{}..{}", is_open ? 0 : least, most)
                                            : std::to_string(most));
  }
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

bool takes(const Bundle& bundle, InputShapes shapes, std::span<std::int64_t> sizes) {
  std::ranges::fill(sizes, 0);
  for (std::size_t i = 0; i < bundle.inputs.size(); ++i) {
    const Bundle::Tensor& input = bundle.inputs[i];
    if (!is_within(input, shapes[i], bundle.ranges)) return false;
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      const Extent::Factor* range = range_of(input, axis);
      if (range == nullptr) continue;
      const std::int64_t before = std::exchange(sizes[range->size], shapes[i][axis]);
      if (before != 0 && before != shapes[i][axis]) return false;
    }
  }
  return true;
}

void refuse_shapes(const Bundle& bundle, InputShapes shapes) {
  const std::vector<const Bundle*> all = bundle.all_shapes();
  std::vector<const Bundle*> left = all;
  for (std::size_t i = 0; i < bundle.inputs.size(); ++i) {
    const auto wanted =
        mapped(left, [&](const Bundle* one) { return shape_text(one->inputs[i], one->ranges); });
    std::erase_if(left,
                  [&](const Bundle* one) { return !is_within(one->inputs[i], shapes[i], one->ranges); });
    if (left.empty())
      throw input_error("the input '{}' must have the shape {}{}, not [{}]", printable(bundle.inputs[i].name),
                        joined(wanted, " or "),
                        wanted.size() < all.size() ? " beside the inputs before it" : "",
                        fmt::join(std::span(shapes[i], bundle.inputs[i].shape.size()), ", "));
  }
  require_agreement(*left.front(), shapes);
  throw std::logic_error("the bundle takes these shapes");
}

}  // namespace kernfit
