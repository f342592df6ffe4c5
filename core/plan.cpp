#include "core/plan.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"

namespace kernfit {

std::int64_t Buffer::elements() const { return product(shape); }

std::int64_t Buffer::bytes() const { return saturating_multiply(elements(), size_of(dtype)); }

Buffer packed_buffer(std::string name, DType dtype, Packing packing) {
  Buffer buffer{.name = std::move(name), .role = BufferRole::Packed, .dtype = dtype};
  buffer.shape.reserve(packing.dims.size());
  for (const Packing::Dim& dim : packing.dims) buffer.shape.push_back(dim.extent);
  buffer.packing = std::move(packing);
  return buffer;
}

std::vector<std::byte> Scalar::bytes() const {
  using Word = std::array<std::byte, 4>;
  const Word word = dtype == DType::I32 ? std::bit_cast<Word>(static_cast<std::int32_t>(value))
                                        : std::bit_cast<Word>(static_cast<float>(value));
  return {word.begin(), word.end()};
}

const Scalar* Plan::scalar(std::string_view name) const {
  const auto found = std::ranges::find(scalars, name, &Scalar::name);
  return found != scalars.end() ? &*found : nullptr;
}

std::int64_t Plan::bytes() const {
  std::int64_t total = 0;
  for (const Buffer& buffer : buffers) total = saturating_add(total, buffer.bytes());
  return total;
}

}  // namespace kernfit
