#include "core/host_tensor.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/plan.h"
#include "core/text.h"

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

}  // namespace

std::int64_t HostTensor::elements() const { return product(shape); }

double HostTensor::at(std::int64_t index) const {
  switch (dtype) {
    case DType::F32:
    case DType::Tf32: return stored_at<float>(bytes, index);
    case DType::F16:
    case DType::Bf16: return float16_value(dtype, stored_at<std::uint16_t>(bytes, index));
    case DType::F8: return float8_value(stored_at<std::uint8_t>(bytes, index));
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

HostTensor HostTensor::as_input(DType wanted, std::string_view name) const {
  if (wanted == dtype) return *this;
  // NumPy has no bf16 or fp8, so people save their bits as integers.
  if ((wanted == DType::Bf16 && dtype == DType::U16) || (wanted == DType::F8 && dtype == DType::U8))
    return {wanted, shape, bytes};
  const auto is_real = [](DType type) { return !is_integer(type) && type != DType::Bool; };
  if (is_real(wanted) != is_real(dtype))
    throw input_error(
        "the input '{}' must be {}, not {}; reals and integers are not converted into each other",
        printable(name), HostTensor{wanted, shape}.type_text(), type_text());
  HostTensor converted = as(wanted);
  for (std::int64_t i = 0, count = elements(); i < count; ++i) {
    const double value = at(i);
    const bool fits = is_real(wanted) ? std::isfinite(converted.at(i)) == std::isfinite(value)
                                      : converted.at(i) == value && std::abs(value) < 0x1p53;
    if (!fits)
      throw input_error("the input '{}' must be {}, which cannot hold its {}", printable(name),
                        to_string(wanted), value);
  }
  return converted;
}

std::string HostTensor::type_text() const {
  return fmt::format("{} [{}]", to_string(dtype), fmt::join(shape, ", "));
}

}  // namespace kernfit
