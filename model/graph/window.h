#pragma once

#include "kernels/ops/window.h"
#include "model/graph/graph.h"

namespace kernfit {

/// One spatial axis of a convolution or a pooling, with `auto_pad` resolved.
struct WindowAxis {
  std::int64_t size = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  [[nodiscard]] std::int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// The output's size. Throws Mismatch if the window fits nowhere.
  [[nodiscard]] std::int64_t positions(bool ceil_mode) const;
};

/// For an input of shape [batch, channels, spatial...]. Throws Mismatch.
std::vector<WindowAxis> window_of(const Node& node, const Shape& input, const Shape& kernel);

/// The window of a Conv or ConvTranspose, whose weights give the kernel.
std::vector<WindowAxis> filter_window(const Node& node, const Shape& input, const Shape& weight);

/// What a ConvTranspose crops from the start of an axis, to give it the size `output`. `extra` is its
/// output_padding.
std::int64_t transposed_pad(const Node& node, const WindowAxis& axis, std::int64_t extra,
                            std::int64_t output);

/// Whether a pooling keeps a last window that overhangs.
bool rounds_up(const Node& node);

/// One axis becomes a plane of one row. Throws Mismatch for more than two.
Window plane_window(std::vector<WindowAxis> axes);

/// The first axis that a softmax or a layer norm runs over, and the one after the last.
std::pair<std::ptrdiff_t, std::ptrdiff_t> normalised_axes(const Node& node, const Graph& graph,
                                                          std::size_t rank);

}  // namespace kernfit
