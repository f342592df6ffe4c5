#pragma once

#include <optional>

#include "core/check.h"
#include "core/host_tensor.h"
#include "core/plan.h"

namespace kernfit {

/// Where a tensor's elements lie in a flat array.
struct Strided {
  using Sizes = std::vector<std::int64_t>;

  Sizes shape;
  Sizes strides;
  std::int64_t offset = 0;

  /// Row-major.
  static Strided dense(Sizes shape);

  /// Whether it is row-major, from its offset on.
  [[nodiscard]] bool is_dense() const;
  /// Axis i of the result is axis `order[i]` of this.
  [[nodiscard]] Strided permuted(const Sizes& order) const;
  /// Repeated along new and unit axes, by NumPy's rule.
  [[nodiscard]] Strided broadcast_to(const Sizes& other) const;
  /// Empty if no strides give the same elements in the other shape.
  [[nodiscard]] std::optional<Strided> reshaped(const Sizes& other) const;
  /// The axes by falling stride, those of size 1 first.
  [[nodiscard]] Sizes memory_order() const;
};

/// The order that undoes `order`.
Strided::Sizes inverse(const Strided::Sizes& order);

/// A dense copy of the viewed elements.
HostTensor gather(const HostTensor& source, const Strided& view);

/// Applies a packing on the host, as the harness's `pack` kernel does on the GPU.
HostTensor pack(const HostTensor& source, const Packing& packing);

// Weight transforms: packings that first multiply their source by a matrix, as Winograd's does with a filter.

/// The shape that a packing gathers from: its view, after any weight transform. Throws std::invalid_argument
/// if the transform does not fit the view.
std::vector<std::int64_t> transformed_view(const Packing& packing);

/// The source times the packing's weight transform, with each element rounded once.
HostTensor transformed(const HostTensor& source, const Packing& packing);

/// Exact, unless the plan has a weight transform, after which its weights are no longer integers.
CheckKind strictest_check(const Plan& plan);

}  // namespace kernfit
