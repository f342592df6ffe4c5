#include "core/plan.h"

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

std::int64_t Plan::bytes() const {
  std::int64_t total = 0;
  for (const Buffer& buffer : buffers) total = saturating_add(total, buffer.bytes());
  return total;
}

}  // namespace kernfit
