#include "core/host_tensor.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "core/arithmetic.h"
#include "core/plan.h"

namespace kernfit {
namespace {

template <class Stored>
Stored stored_at(const std::string& bytes, std::int64_t index) {
  Stored value{};
  std::memcpy(&value,
              &bytes.at(static_cast<std::size_t>(index) * sizeof value + sizeof value - 1) + 1 - sizeof value,
              sizeof value);
  return value;
}

float half_value(std::uint32_t bits) {
  const std::uint32_t moved = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
  // The product moves FP16's exponent range onto FP32's, subnormals included.
  return (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(moved | 0x7f800000)
                                   : std::bit_cast<float>(moved) * 0x1p112F;
}

}  // namespace

std::int64_t HostTensor::elements() const { return product(shape); }

double HostTensor::at(std::int64_t index) const {
  switch (dtype) {
    case DType::F32:
    case DType::Tf32: return stored_at<float>(bytes, index);
    case DType::F16: return half_value(stored_at<std::uint16_t>(bytes, index));
    case DType::Bf16:
      return std::bit_cast<float>(std::uint32_t{stored_at<std::uint16_t>(bytes, index)} << 16);
    case DType::I32: return stored_at<std::int32_t>(bytes, index);
    case DType::U32: return stored_at<std::uint32_t>(bytes, index);
    case DType::I8: return stored_at<std::int8_t>(bytes, index);
    case DType::Bool:
    case DType::U8: return stored_at<std::uint8_t>(bytes, index);
    case DType::I16: return stored_at<std::int16_t>(bytes, index);
    case DType::U16: return stored_at<std::uint16_t>(bytes, index);
    case DType::I64: return static_cast<double>(stored_at<std::int64_t>(bytes, index));
    case DType::U64: return static_cast<double>(stored_at<std::uint64_t>(bytes, index));
    case DType::F64: break;
  }
  return stored_at<double>(bytes, index);
}

std::vector<double> HostTensor::numbers() const {
  std::vector<double> values(static_cast<std::size_t>(elements()));
  for (std::int64_t i = 0; double& value : values) value = at(i++);
  return values;
}

void HostTensor::append(double value) { append_element(dtype, value, bytes); }

HostTensor HostTensor::as(DType other) const {
  if (other == dtype) return *this;
  HostTensor converted{other, shape};
  const std::int64_t count = elements();
  converted.bytes.reserve(static_cast<std::size_t>(count * size_of(other)));
  for (std::int64_t i = 0; i < count; ++i) converted.append(at(i));
  return converted;
}

std::string HostTensor::type_text() const {
  return fmt::format("{} [{}]", to_string(dtype), fmt::join(shape, ", "));
}

}  // namespace kernfit
