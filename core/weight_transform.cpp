#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/arithmetic.h"
#include "core/strided.h"

namespace kernfit {

std::vector<std::int64_t> transformed_view(const Packing& packing) {
  std::vector<std::int64_t> view = packing.view;
  if (packing.transform.empty()) return view;
  const auto axis = static_cast<std::size_t>(packing.transform_axis);
  if (axis >= view.size() || view[axis] < 1 || std::ssize(packing.transform) % view[axis] != 0)
    throw std::invalid_argument("a packing's weight transform does not fit its view");
  view[axis] = std::ssize(packing.transform) / view[axis];
  return view;
}

HostTensor transformed(const HostTensor& source, const Packing& packing) {
  HostTensor result{source.dtype, transformed_view(packing)};
  const auto axis = static_cast<std::size_t>(packing.transform_axis);
  const auto length = static_cast<std::size_t>(packing.view[axis]);
  const auto inner = static_cast<std::size_t>(product(std::span(packing.view).subspan(axis + 1)));
  const std::vector<double> values = source.numbers();
  result.bytes.reserve(static_cast<std::size_t>(result.elements() * size_of(result.dtype)));
  for (std::size_t first = 0; std::cmp_less(first, product(packing.view)); first += length * inner) {
    for (std::size_t row = 0; row < packing.transform.size(); row += length) {
      for (std::size_t place = first; place < first + inner; ++place) {
        double sum = 0;
        for (std::size_t i = 0; i < length; ++i)
          sum += packing.transform[row + i] * values.at(place + i * inner);
        result.append(sum);
      }
    }
  }
  return result;
}

CheckKind strictest_check(const Plan& plan) {
  const auto is_transformed = [](const Buffer& buffer) {
    return buffer.packing && !buffer.packing->transform.empty();
  };
  return std::ranges::any_of(plan.buffers, is_transformed) ? CheckKind::Random : CheckKind::Exact;
}

}  // namespace kernfit
