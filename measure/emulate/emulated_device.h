#pragma once

#include "measure/emulate/host_execution.h"

namespace kernfit {

/// Runs the source of kernfit's own kernels on the CPU, as a GPU of the target's architecture would.
/// It gives results, never times.
class EmulatedDevice : public Device {
 public:
  explicit EmulatedDevice(Target target) : target_(std::move(target)) {}
  ~EmulatedDevice() override;
  EmulatedDevice(const EmulatedDevice&) = delete;
  EmulatedDevice& operator=(const EmulatedDevice&) = delete;

  void set_order(emulate::ThreadOrder order) { order_ = order; }

  DeviceReport report() override;
  std::int64_t free_memory() override;
  DeviceAddress allocate(std::int64_t bytes) override;
  void release(DeviceAddress address) noexcept override;
  void set_bytes(DeviceAddress address, std::uint8_t value, std::int64_t bytes) override;
  void write(DeviceAddress to, std::span<const std::byte> from) override;
  void read(DeviceAddress from, std::span<std::byte> to) override;
  std::unique_ptr<Module> load(const Binary& binary) override;
  void launch(const Call& call) override;
  EncodedMap encode(const TensorMap& map, DeviceAddress address) override;
  /// Always throws.
  std::vector<double> time(std::span<const Call> calls, std::int64_t repeats, std::int64_t replays) override;

 private:
  Target target_;
  emulate::ThreadOrder order_ = emulate::ThreadOrder::Forward;
  emulate::Allocations allocations_;
};

}  // namespace kernfit
