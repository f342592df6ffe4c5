#pragma once

#include "tuner/graph/graph.h"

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
};

/// For an input of shape [batch, channels, spatial...]. Throws Mismatch.
std::vector<WindowAxis> window_of(const Node& node, const Shape& input, const Shape& kernel);

/// The window of a Conv or ConvTranspose, whose weights give the kernel.
std::vector<WindowAxis> filter_window(const Node& node, const Shape& input, const Shape& weight);

}  // namespace kernfit
