#pragma once

// Which input shapes a bundle takes.

#include "runtime/bundle.h"

namespace kernfit {

/// For each input, as many sizes as it has axes.
using InputShapes = const std::int64_t* const*;

std::vector<std::int64_t> least_shape(const Bundle::Tensor& tensor, const SizeRanges& ranges);
/// Such as "[1..32, 3, 224, 224]". An axis whose size depends on the data starts at 0.
std::string shape_text(const Bundle::Tensor& tensor, const SizeRanges& ranges);

/// Whether the bundle takes these, its other shapes aside. `sizes` receives one for each range. It allocates
/// nothing.
bool takes(const Bundle& bundle, InputShapes shapes, std::span<std::int64_t> sizes);
/// Throws InputError with the reason why none of the bundle's shapes takes these.
[[noreturn]] void refuse_shapes(const Bundle& bundle, InputShapes shapes);

}  // namespace kernfit
