#include "model/graph/window.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "model/graph/node_context.h"

namespace kernfit {
namespace {

constexpr std::int64_t kLargestValue = std::int64_t{1} << 22;

Shape checked(std::string_view name, Shape values, std::size_t count, std::int64_t least) {
  if (values.size() != count)
    throw Mismatch(fmt::format("'{}' has {} values, not {}", name, values.size(), count));
  for (const std::int64_t value : values) {
    if (value < least || value > kLargestValue) {
      throw Mismatch(
          fmt::format("'{}' holds {}, and must be from {} to {}", name, value, least, kLargestValue));
    }
  }
  return values;
}

}  // namespace

std::int64_t WindowAxis::positions(bool ceil_mode) const {
  const std::int64_t count = window_positions(size, span(), stride, pad_before, pad_after, ceil_mode);
  expect(count > 0, "its kernel spans {}, which is larger than the padded input's {}", span(),
         size + pad_before + pad_after);
  return count;
}

std::vector<WindowAxis> window_of(const Node& node, const Shape& input, const Shape& kernel) {
  expect(input.size() >= 3, "its input needs a batch, channels and at least one spatial axis");
  const std::size_t rank = input.size() - 2;
  checked("kernel_shape", kernel, rank, 1);
  const Shape strides = checked("strides", node.integers("strides", Shape(rank, 1)), rank, 1);
  const Shape dilations = checked("dilations", node.integers("dilations", Shape(rank, 1)), rank, 1);
  const Shape pads = checked("pads", node.integers("pads", Shape(2 * rank, 0)), 2 * rank, 0);
  const std::string mode = node.text("auto_pad", "NOTSET");

  std::vector<WindowAxis> axes;
  for (std::size_t i = 0; i < rank; ++i) {
    WindowAxis axis{input[i + 2], kernel[i], strides[i], dilations[i]};
    if (mode == "NOTSET") {
      axis.pad_before = pads[i];
      axis.pad_after = pads[i + rank];
    } else if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const std::int64_t outputs = ceil_div(axis.size, axis.stride);
      const std::int64_t total =
          std::max<std::int64_t>(0, (outputs - 1) * axis.stride + axis.span() - axis.size);
      axis.pad_before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      axis.pad_after = total - axis.pad_before;
    } else {
      expect(mode == "VALID", "'auto_pad' is the unknown '{}'", printable(mode));
    }
    axes.push_back(axis);
  }
  return axes;
}

std::vector<WindowAxis> filter_window(const Node& node, const Shape& input, const Shape& weight) {
  expect(weight.size() == input.size() && weight.size() >= 3, "its weights {} do not suit its input {}",
         shape_text(weight), shape_text(input));
  const Shape kernel(weight.begin() + 2, weight.end());
  expect(node.integers("kernel_shape", kernel) == kernel, "'kernel_shape' differs from its weights");
  return window_of(node, input, kernel);
}

std::int64_t transposed_pad(const Node& node, const WindowAxis& axis, std::int64_t extra,
                            std::int64_t output) {
  const std::string mode = node.text("auto_pad", "NOTSET");
  if (!mode.starts_with("SAME") && node.find("output_shape") == nullptr) return axis.pad_before;
  const std::int64_t total =
      std::max<std::int64_t>((axis.size - 1) * axis.stride + axis.span() + extra - output, 0);
  return mode == "SAME_UPPER" ? total / 2 : total - total / 2;
}

bool rounds_up(const Node& node) {
  return node.integer("ceil_mode", 0) != 0 && node.text("auto_pad", "NOTSET") == "NOTSET";
}

Window plane_window(std::vector<WindowAxis> axes) {
  expect(axes.size() <= 2, "it has more than two spatial axes");
  axes.insert(axes.begin(), 2 - axes.size(), WindowAxis{});
  const WindowAxis& y = axes[0];
  const WindowAxis& x = axes[1];
  return {y.size,       x.size,       y.kernel,    x.kernel,    y.stride,   x.stride,
          y.pad_before, x.pad_before, y.pad_after, x.pad_after, y.dilation, x.dilation};
}

std::pair<std::ptrdiff_t, std::ptrdiff_t> normalised_axes(const Node& node, const Graph& graph,
                                                          std::size_t rank) {
  // Before opset 13, a softmax ran over all axes from its own on.
  const bool is_softmax = node.op != "LayerNormalization";
  const std::size_t axis = axis_in(node.integer("axis", is_softmax && graph.opset < 13 ? 1 : -1), rank);
  return {axis, is_softmax && graph.opset >= 13 ? axis + 1 : rank};
}

}  // namespace kernfit
