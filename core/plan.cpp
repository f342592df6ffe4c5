#include "core/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/host_tensor.h"
#include "core/ranges.h"

namespace kernfit {
namespace {

std::uint64_t integer_bits(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p64) return UINT64_MAX;
  return value < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, -0x1p63)))
                   : static_cast<std::uint64_t>(value);
}

std::uint64_t bits_of(DType dtype, double value) {
  if (dtype == DType::F64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  if (dtype == DType::F8) return float8_bits(value);
  // A double rounds the largest 64-bit integer up.
  if (dtype == DType::I64 && value >= 0x1p63) return INT64_MAX;
  if (is_integer(dtype)) return integer_bits(value);
  return size_of(dtype) == 2 ? float16_bits(dtype, value)
                             : std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

}  // namespace

std::int64_t Buffer::elements() const { return product(shape); }

std::int64_t Buffer::bytes() const { return saturating_multiply(elements(), size_of(dtype)); }

std::string key_of(const Packing& packing) {
  std::string key = fmt::format("{} {} {}", fmt::join(packing.view, ","), fmt::join(packing.transform, ","),
                                packing.transform_axis);
  for (const auto& [axis, step, extent] : packing.dims) key += fmt::format(" {},{},{}", axis, step, extent);
  return key;
}

Buffer packed_buffer(std::string name, DType dtype, Packing packing) {
  Buffer buffer{std::move(name), BufferRole::Packed, dtype, mapped(packing.dims, &Packing::Dim::extent)};
  buffer.packing = std::move(packing);
  return buffer;
}

void append_element(DType dtype, double value, std::string& bytes) {
  // CUDA's hosts are little-endian, so an element is the first bytes of the word.
  const std::uint64_t bits = bits_of(dtype, value);
  bytes.append(reinterpret_cast<const char*>(&bits), static_cast<std::size_t>(size_of(dtype)));
}

std::vector<std::byte> Scalar::bytes() const {
  std::string element;
  append_element(dtype, value, element);
  const auto view = std::as_bytes(std::span(element));
  return {view.begin(), view.end()};
}

const Scalar* Plan::scalar(std::string_view name) const {
  const auto found = std::ranges::find(scalars, name, &Scalar::name);
  return found != scalars.end() ? &*found : nullptr;
}

const TensorMap* Plan::map(std::string_view name) const {
  const auto found = std::ranges::find(maps, name, &TensorMap::name);
  return found != maps.end() ? &*found : nullptr;
}

std::int64_t Plan::bytes() const {
  std::int64_t total = 0;
  for (const Buffer& buffer : buffers) total = saturating_add(total, buffer.bytes());
  return total;
}

}  // namespace kernfit
