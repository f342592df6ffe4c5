#include "measure/emulate/emulated_device.h"

#include <cstdlib>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

constexpr std::int64_t kAlignment = 256;

// NOLINTNEXTLINE(performance-no-int-to-ptr): here a device address is a host address
void* pointer_to(DeviceAddress address) { return reinterpret_cast<void*>(address); }

}  // namespace

EmulatedDevice::~EmulatedDevice() {
  for (const auto& allocation : allocations_) std::free(pointer_to(allocation.first));
}

DeviceReport EmulatedDevice::report() {
  return {"emulated " + target_.name, target_.cuda, {{"arch", target_.arch}, {"sm_count", target_.sm_count}}};
}

std::int64_t EmulatedDevice::free_memory() {
  std::int64_t free = target_.memory_mib << 20;
  for (const auto& allocation : allocations_) free -= allocation.second;
  return free;
}

DeviceAddress EmulatedDevice::allocate(std::int64_t bytes) {
  void* memory = std::aligned_alloc(kAlignment, static_cast<std::size_t>(round_up(bytes, kAlignment)));
  if (memory == nullptr) throw DeviceError(DeviceError::Cause::OutOfMemory, "the host is out of memory");
  return allocations_.emplace(reinterpret_cast<DeviceAddress>(memory), bytes).first->first;
}

void EmulatedDevice::release(DeviceAddress address) noexcept {
  allocations_.erase(address);
  std::free(pointer_to(address));
}

void EmulatedDevice::set_bytes(DeviceAddress address, std::uint8_t value, std::int64_t bytes) {
  std::memset(pointer_to(address), value, static_cast<std::size_t>(bytes));
}

void EmulatedDevice::write(DeviceAddress to, std::span<const std::byte> from) {
  std::memcpy(pointer_to(to), from.data(), from.size());
}

void EmulatedDevice::read(DeviceAddress from, std::span<std::byte> to) {
  std::memcpy(to.data(), pointer_to(from), to.size());
}

std::unique_ptr<Module> EmulatedDevice::load(const Binary& binary) {
  return emulate::compile_for_host(binary.source, target_.arch);
}

void EmulatedDevice::launch(const Call& call) { emulate::run_blocks(call, allocations_, order_); }

EncodedMap EmulatedDevice::encode(const TensorMap& map, DeviceAddress address) {
  return emulate::encode_map(map, address);
}

std::vector<double> EmulatedDevice::time(std::span<const Call> /*calls*/, std::int64_t /*repeats*/,
                                         std::int64_t /*replays*/) {
  throw std::logic_error("the emulator gives results, never times");
}

}  // namespace kernfit
