#include <algorithm>
#include <bit>

#include "measure/emulate/host_abi.h"
#include "measure/emulate/host_execution.h"

namespace kernfit::emulate {
namespace {

template <class Number>
void copy_within(const std::vector<std::int64_t>& values, std::int64_t least, std::int64_t most,
                 std::span<Number> to) {
  const auto fits = [&](std::int64_t value) { return value >= least && value <= most; };
  if (values.size() != to.size() || !std::ranges::all_of(values, fits))
    throw DeviceError(DeviceError::Cause::LaunchRefused, "a size in a tensor map is out of range");
  std::ranges::transform(values, to.begin(), [](std::int64_t value) { return static_cast<Number>(value); });
}

}  // namespace

EncodedMap encode_map(const TensorMap& map, DeviceAddress address) {
  Map own{.address = std::bit_cast<const char*>(address),
          .im2col = !map.lower_corner.empty(),
          .element_bytes = static_cast<short>(map.element_bytes)};
  copy_within<unsigned>(map.sizes, 1, UINT32_MAX, own.sizes);
  copy_within<long long>(map.strides, 16, (std::int64_t{1} << 40) - 1, own.strides);
  copy_within<short>(map.steps, 1, own.im2col ? 8 : 1, own.steps);
  copy_within(map.box, 1, own.im2col ? 1024 : 256, std::span(own.box).first(own.im2col ? 2 : 4));
  if (own.im2col) {
    copy_within<short>(map.lower_corner, -128, 127, own.lower_corner);
    copy_within<short>(map.upper_corner, -128, 127, own.upper_corner);
  }
  if (address % 16 != 0 ||
      std::ranges::any_of(map.strides, [](std::int64_t bytes) { return bytes % 16 != 0; }))
    throw DeviceError(DeviceError::Cause::LaunchRefused, "a tensor map is misaligned");
  if (map.element_bytes < 1 || map.element_bytes > 2 || (map.swizzle != 64 && map.swizzle != 128) ||
      map.box[0] * map.element_bytes != map.swizzle || map.sizes[0] * map.element_bytes % 16 != 0)
    throw DeviceError(DeviceError::Cause::Fault, "only swizzled rows of 64 or 128 bytes are emulated");
  EncodedMap encoded{};
  static_assert(sizeof own <= sizeof encoded);
  std::memcpy(encoded.data(), &own, sizeof own);
  return encoded;
}

}  // namespace kernfit::emulate
