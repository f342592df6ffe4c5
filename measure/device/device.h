#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/binary.h"
#include "core/device_report.h"

namespace kernfit {

using DeviceAddress = std::uint64_t;

class DeviceError : public std::runtime_error {
 public:
  enum class Cause {
    OutOfMemory,
    /// The driver would not start the kernel. The verifier exists so that this never happens.
    LaunchRefused,
    /// Anything else. The device may be unusable to this process from now on.
    Fault,
  };

  DeviceError(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// A loaded Binary. It is unloaded with its owner, and must not outlive its device.
class Module {
 public:
  struct Variable {
    DeviceAddress address = 0;
    std::int64_t bytes = 0;
  };

  virtual ~Module() = default;
  /// A handle for Call::kernel, which may then be launched with this much dynamic shared memory.
  virtual void* kernel(const std::string& name, std::int64_t dynamic_shared) = 0;
  /// A `__constant__` or `__device__` variable; empty if the module has none of that name.
  virtual std::optional<Variable> variable(const std::string& /*name*/) { return std::nullopt; }
  /// A kernel's registers, static shared memory, stack and constant memory, as the driver counts them.
  virtual std::optional<KernelResources> resources(const std::string& /*kernel*/) { return std::nullopt; }
};

using EncodedMap = std::array<std::byte, 128>;

/// A launch with its kernel and arguments resolved.
struct Call {
  void* kernel = nullptr;
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  std::int64_t dynamic_shared = 0;
  /// The bytes of each parameter.
  std::vector<std::vector<std::byte>> arguments;
  /// Programmatic dependent launch; see Launch. Only a model's graph uses it, since layers are timed alone.
  bool starts_early = false;

  template <class... Values>
  void add(const Values&... values) {
    ((arguments.emplace_back(sizeof values), std::memcpy(arguments.back().data(), &values, sizeof values)),
     ...);
  }

  /// A pointer to each argument, as cuLaunchKernel takes them.
  [[nodiscard]] std::vector<void*> argument_pointers() const;
};

/// A CUDA graph of calls. It must not outlive them, or its device.
class CallGraph {
 public:
  virtual ~CallGraph() = default;
  /// Makes later launches use a call's changed kernel, grid and arguments.
  virtual void refresh(std::size_t call) = 0;
  /// Does now what the next launch would have to, so that no launch of these kernels allocates.
  virtual void prepare() {}
  /// Queues the graph on the caller's stream. A stream that is being captured takes its
  /// kernels with their present arguments.
  virtual void launch(void* stream) = 0;
  /// Blocks until the last launch has finished.
  virtual void wait() = 0;
  /// The mean microseconds of `runs` launches back to back, by the device's clock.
  virtual double time_us(std::int64_t runs) = 0;
};

/// What measuring and deploying need of a GPU. Work runs in the order given, and every member throws
/// DeviceError.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceReport report() = 0;
  virtual std::int64_t free_memory() = 0;

  /// Aligned to 256 bytes.
  virtual DeviceAddress allocate(std::int64_t bytes) = 0;
  virtual void release(DeviceAddress address) noexcept = 0;
  virtual void set_bytes(DeviceAddress address, std::uint8_t value, std::int64_t bytes) = 0;
  virtual void write(DeviceAddress to, std::span<const std::byte> from) = 0;
  /// Waits for earlier work, so this is where a kernel's fault shows.
  virtual void read(DeviceAddress from, std::span<std::byte> to) = 0;

  /// The cubin that the driver's own assembler makes of PTX, for an NVRTC that gives nothing else.
  virtual std::string assemble(const std::string& ptx);
  virtual std::unique_ptr<Module> load(const Binary& binary) = 0;
  virtual void launch(const Call& call) = 0;
  /// A TMA descriptor as a kernel's argument, for the buffer at `address`.
  virtual EncodedMap encode(const TensorMap& map, DeviceAddress address);

  /// `after` has, for each call, the earlier ones that it waits for. Earlier work on the device is finished
  /// first.
  virtual std::unique_ptr<CallGraph> record(std::span<const Call> calls,
                                            const std::vector<std::vector<std::size_t>>& after);

  // See DeviceScope.
  virtual void enter() {}
  virtual void leave() noexcept {}

  /// Replays a graph of `repeats` rounds of the calls, and gives the microseconds of a round in each replay.
  virtual std::vector<double> time(std::span<const Call> calls, std::int64_t repeats,
                                   std::int64_t replays) = 0;
};

/// The `resource_overflow` of a GPU that has too little memory free. Sizes are in bytes.
Rejection out_of_memory(std::string message, std::int64_t needed, std::int64_t free);

/// Rejects an allocation that would not leave room for guard bands, modules, graphs and the driver's
/// rounding. The message begins with `who_needs`, such as "the model needs".
std::optional<Rejection> check_free_memory(Device& device, std::int64_t bytes, std::string_view who_needs);

/// Makes a device current in this thread until the scope ends, since the runtime borrows its caller's
/// threads.
class DeviceScope {
 public:
  explicit DeviceScope(Device& device) : device_(device) { device_.enter(); }
  ~DeviceScope() { device_.leave(); }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  Device& device_;
};

/// Device memory between two bands of poison. A stray read of a band gives NaN, and a stray write shows.
class GuardedBuffer {
 public:
  /// All ones is a NaN in every floating-point type.
  static constexpr std::uint8_t kPoison = 0xff;
  static constexpr std::int64_t kGuardBytes = 4096;

  /// The contents start as poison too.
  GuardedBuffer(Device& device, std::int64_t bytes);
  ~GuardedBuffer() { device_.release(base_); }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  [[nodiscard]] DeviceAddress address() const { return base_ + kGuardBytes; }
  void set(std::uint8_t value) const { device_.set_bytes(address(), value, bytes_); }
  [[nodiscard]] bool guards_intact() const;

 private:
  Device& device_;
  std::int64_t bytes_;
  DeviceAddress base_;
};

}  // namespace kernfit
