#pragma once

#include "core/check.h"
#include "measure/device/device.h"

namespace kernfit {

/// The host's side of measure/device/harness.cuh.
class Harness {
 public:
  struct Comparison {
    std::int64_t wrong = 0;
    std::int64_t worst_index = 0;
    /// Whether the errors sum to more than the tolerance's total.
    bool over_total = false;
  };

  Harness(Device& device, const Binary& binary);

  /// Runs the kernels on a small known input. Throws EnvironmentError if they give anything but the CPU's
  /// values.
  void prove();

  void fill(const Buffer& buffer, DeviceAddress address, const Fill& fill);
  void copy(const Buffer& buffer, DeviceAddress to, DeviceAddress from);
  void pack(const Buffer& buffer, const Packing& packing, DeviceAddress packed, DeviceAddress source);
  Comparison compare(const Buffer& buffer, DeviceAddress output, DeviceAddress reference,
                     const Tolerance& tolerance);
  std::vector<double> sample(const Buffer& buffer, DeviceAddress address,
                             std::span<const std::int64_t> indices);
  /// Estimated from a sample of the buffer's finite elements.
  double mean_magnitude(const Buffer& buffer, DeviceAddress address);

 private:
  template <class... Values>
  void launch(const std::string& kernel, std::int64_t count, const Values&... values);

  Device& device_;
  std::unique_ptr<Module> module_;
  std::int64_t most_blocks_;
  GuardedBuffer tally_;
};

/// The host's side of measure/device/control.cuh. Members throw DeviceError.
class ControlKernel {
 public:
  /// Runs it for a while, which wakes a GPU that idles at a low clock.
  ControlKernel(Device& device, const Binary& binary);

  double time_us();

 private:
  Device& device_;
  std::unique_ptr<Module> module_;
  Call call_;
};

}  // namespace kernfit
