#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "measure/device/cuda_device.h"
#include "measure/device/driver_constants.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostAxes = 5;

[[noreturn]] void refuse(const TensorMap& map, std::string_view part) {
  throw DeviceError(DeviceError::Cause::LaunchRefused,
                    fmt::format("the tensor map '{}' has a bad '{}'", map.name, part));
}

/// The driver reads as many numbers as the map's axes imply, so a list of another length must not reach it.
template <class Number>
std::array<Number, kMostAxes> list_of(const TensorMap& map, std::string_view part,
                                      const std::vector<std::int64_t>& values, std::size_t count) {
  const auto fits = [](std::int64_t value) { return std::in_range<Number>(value); };
  if (values.size() != count || count > kMostAxes || !std::ranges::all_of(values, fits)) refuse(map, part);
  std::array<Number, kMostAxes> list{};
  std::ranges::transform(values, list.begin(), [](std::int64_t value) { return static_cast<Number>(value); });
  return list;
}

}  // namespace

int element_type_of(const TensorMap& map) {
  switch (map.element_bytes) {
    case 1: return driver::kMapUint8;
    case 2: return driver::kMapUint16;
    case 4: return driver::kMapUint32;
    case 8: return driver::kMapUint64;
    default: refuse(map, "element_bytes");
  }
}

int swizzle_of(const TensorMap& map) {
  switch (map.swizzle) {
    case 0: return driver::kSwizzleNone;
    case 32: return driver::kSwizzle32;
    case 64: return driver::kSwizzle64;
    case 128: return driver::kSwizzle128;
    default: refuse(map, "swizzle");
  }
}

// For tensors under 128 KiB, CUTLASS clears bit 85 of a map that a driver up to 13.1 has encoded. Hopper does
// not read that bit, and only kernels for Hopper take maps.
EncodedMap encode_tensor_map(const Driver& driver, const TensorMap& map, DeviceAddress address) {
  const std::size_t axes = map.sizes.size();
  const auto rank = static_cast<std::uint32_t>(axes);
  const auto sizes = list_of<std::uint64_t>(map, "sizes", map.sizes, axes);
  const auto strides = list_of<std::uint64_t>(map, "strides", map.strides, axes - 1);
  const auto steps = list_of<std::uint32_t>(map, "steps", map.steps, axes);
  const auto box = list_of<std::uint32_t>(map, "box", map.box, map.lower_corner.empty() ? axes : 2);
  alignas(driver::kMapAlignment) EncodedMap encoded{};
  if (map.lower_corner.empty()) {
    driver.call("cuTensorMapEncodeTiled", encoded.data(), element_type_of(map), rank, address, sizes.data(),
                strides.data(), box.data(), steps.data(), driver::kNoInterleave, swizzle_of(map),
                driver::kPromote128, driver::kFillZeros);
  } else {
    const auto lower = list_of<int>(map, "lower_corner", map.lower_corner, axes - 2);
    const auto upper = list_of<int>(map, "upper_corner", map.upper_corner, axes - 2);
    driver.call("cuTensorMapEncodeIm2col", encoded.data(), element_type_of(map), rank, address, sizes.data(),
                strides.data(), lower.data(), upper.data(), box[0], box[1], steps.data(),
                driver::kNoInterleave, swizzle_of(map), driver::kPromote128, driver::kFillZeros);
  }
  return encoded;
}

}  // namespace kernfit
