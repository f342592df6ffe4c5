#include "core/strided.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/arithmetic.h"
#include "core/ranges.h"

namespace kernfit {
namespace {

using Sizes = Strided::Sizes;

/// Copies along a Packing's dimensions, out of a source with any strides. What it skips stays zero.
class Gatherer {
 public:
  Gatherer(const HostTensor& source, const Strided& view, const std::vector<Packing::Dim>& dims)
      : source_(source),
        view_(view),
        dims_(dims),
        place_(view.shape.size()),
        size_(size_of(source.dtype)),
        result_{source.dtype, mapped(dims, &Packing::Dim::extent)} {
    result_.bytes.resize(static_cast<std::size_t>(result_.elements() * size_));
    steps_ = Strided::dense(result_.shape).strides;
  }

  HostTensor run() && {
    copy(0, view_.offset, 0);
    return std::move(result_);
  }

 private:
  void copy(std::size_t level, std::int64_t from, std::int64_t to) {
    if (level == dims_.size()) {
      move(from, to, 1);
      return;
    }
    const auto [signed_axis, step, extent] = dims_[level];
    const auto axis = static_cast<std::size_t>(signed_axis);
    const std::int64_t start = place_[axis];
    const std::int64_t stride = step * view_.strides[axis];
    const std::int64_t count = std::min(extent, ceil_div(view_.shape[axis] - start, step));
    if (level + 1 == dims_.size() && stride == 1) {
      move(from, to, count);
      return;
    }
    for (std::int64_t i = 0; i < count; ++i, place_[axis] += step)
      copy(level + 1, from + i * stride, to + i * steps_[level]);
    place_[axis] = start;
  }

  void move(std::int64_t from, std::int64_t to, std::int64_t count) {
    std::memcpy(result_.bytes.data() + to * size_, source_.bytes.data() + from * size_,
                static_cast<std::size_t>(count * size_));
  }

  const HostTensor& source_;
  const Strided& view_;
  const std::vector<Packing::Dim>& dims_;
  Sizes place_;
  Sizes steps_;
  std::int64_t size_;
  HostTensor result_;
};

}  // namespace

Strided Strided::dense(Sizes shape) {
  Sizes strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, saturating_multiply);
  return {std::move(shape), std::move(strides)};
}

bool Strided::is_dense() const {
  const Sizes wanted = dense(shape).strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

Strided Strided::permuted(const Sizes& order) const {
  const auto pick = [&](const Sizes& from) {
    return mapped(order, [&](std::size_t axis) { return from.at(axis); });
  };
  return {pick(shape), pick(strides), offset};
}

Strided Strided::broadcast_to(const Sizes& other) const {
  Strided result{other, Sizes(other.size()), offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result.strides.at(other.size() - shape.size() + axis) = shape[axis] == 1 ? 0 : strides[axis];
  }
  return result;
}

std::optional<Strided> Strided::reshaped(const Sizes& other) const {
  Strided result{other, Sizes(other.size()), offset};
  if (product(shape) == 0) return result;
  // From the innermost axis on, each new axis takes its elements from a run of evenly spaced ones.
  std::size_t next = shape.size();
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (std::size_t axis = other.size(); axis-- > 0;) {
    while (run % other[axis] != 0) {
      if (shape.at(--next) == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return std::nullopt;
      run *= shape[next];
    }
    result.strides[axis] = stride;
    stride *= other[axis];
    run /= other[axis];
  }
  return result;
}

Sizes Strided::memory_order() const {
  Sizes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t axis) {
    return shape[axis] == 1 ? INT64_MAX : std::abs(strides[axis]);
  });
  return order;
}

Sizes inverse(const Sizes& order) {
  Sizes undone(order.size());
  for (std::int64_t place = 0; const std::int64_t axis : order)
    undone.at(static_cast<std::size_t>(axis)) = place++;
  return undone;
}

HostTensor gather(const HostTensor& source, const Strided& view) {
  std::vector<Packing::Dim> dims;
  dims.reserve(view.shape.size());
  for (const std::int64_t size : view.shape) dims.push_back({std::ssize(dims), 1, size});
  return Gatherer(source, view, dims).run();
}

HostTensor pack(const HostTensor& source, const Packing& packing) {
  const Strided view = Strided::dense(transformed_view(packing));
  if (packing.transform.empty()) return Gatherer(source, view, packing.dims).run();
  return Gatherer(transformed(source, packing), view, packing.dims).run();
}

}  // namespace kernfit
