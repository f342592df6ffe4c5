#include "measure/device/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/ranges.h"

namespace kernfit {
namespace {

class CallSequence final : public CallGraph {
 public:
  CallSequence(Device& device, std::span<const Call> calls) : device_(device), calls_(calls) {}

  void refresh(std::size_t /*call*/) override {}
  void wait() override {}
  double time_us(std::int64_t runs) override { return device_.time(calls_, runs, 1).front(); }
  void launch(void* /*stream*/) override {
    for (const Call& call : calls_) device_.launch(call);
  }

 private:
  Device& device_;
  std::span<const Call> calls_;
};

}  // namespace

std::unique_ptr<CallGraph> Device::record(std::span<const Call> calls,
                                          const std::vector<std::vector<std::size_t>>& /*after*/) {
  return std::make_unique<CallSequence>(*this, calls);
}

std::vector<void*> Call::argument_pointers() const {
  // The driver only reads through them.
  return mapped(arguments, [](const auto& bytes) -> void* { return const_cast<std::byte*>(bytes.data()); });
}

std::string Device::assemble(const std::string& /*ptx*/) {
  throw DeviceError(DeviceError::Cause::Fault, "this device has no assembler");
}

EncodedMap Device::encode(const TensorMap& /*map*/, DeviceAddress /*address*/) {
  throw DeviceError(DeviceError::Cause::Fault, "this device has no tensor maps");
}

Rejection out_of_memory(std::string message, std::int64_t needed, std::int64_t free) {
  return {{{.verdict = Verdict::ResourceOverflow,
            .message = std::move(message),
            .fix = "free the GPU's memory, or use a smaller batch",
            .resource = Resource::DeviceMemory,
            .used = needed,
            .allowed = free}}};
}

std::optional<Rejection> check_free_memory(Device& device, std::int64_t bytes, std::string_view who_needs) {
  const std::int64_t needed = saturating_add(bytes, std::int64_t{16} << 20);
  const std::int64_t free = device.free_memory();
  if (needed <= free) return std::nullopt;
  return out_of_memory(
      fmt::format("{} {} MiB, and the GPU has {} MiB free", who_needs, ceil_div(needed, 1 << 20), free >> 20),
      needed, free);
}

GuardedBuffer::GuardedBuffer(Device& device, std::int64_t bytes)
    : device_(device), bytes_(bytes), base_(device.allocate(bytes + 2 * kGuardBytes)) {
  device_.set_bytes(base_, kPoison, bytes + 2 * kGuardBytes);
}

bool GuardedBuffer::guards_intact() const {
  std::array<std::byte, 2 * kGuardBytes> guards{};
  device_.read(base_, std::span(guards).first<kGuardBytes>());
  device_.read(address() + static_cast<DeviceAddress>(bytes_), std::span(guards).last<kGuardBytes>());
  return std::ranges::all_of(guards, [](std::byte value) { return value == std::byte{kPoison}; });
}

}  // namespace kernfit
