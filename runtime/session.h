#pragma once

#include <functional>

#include "core/host_tensor.h"
#include "measure/device/device.h"
#include "runtime/bundle.h"

namespace kernfit {

/// Throws EnvironmentError, naming both, if the bundle is for another GPU or a newer driver.
void require_suited(const Bundle& bundle, const DeviceReport& device);

/// An input to time a model with, from 0 to 1 and always the same.
HostTensor random_tensor(const Bundle::Tensor& wanted);

/// A bundle in a device's memory. Its members throw DeviceError.
class Session {
 public:
  /// Is called with each layer as soon as it has run.
  using Observer = std::function<void(const Bundle::Layer&)>;

  /// Throws EnvironmentError, before it allocates, if the device has too little memory free.
  Session(Bundle bundle, Device& device);

  /// The bundle, without its weights and cubins, which are freed once uploaded.
  [[nodiscard]] const Bundle& bundle() const { return bundle_; }
  /// In the order of the bundle's steps, with the buffers of the last run.
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }

  /// Queues one run. Throws InputError for a buffer that is null or not aligned.
  void run(const void* const* inputs, void* const* outputs, void* stream);
  /// Copies the inputs in, runs, checks the sizes, and copies the outputs out.
  void run_host(const void* const* inputs, void* const* outputs, const Observer& observe = {});
  /// The same, with outputs trimmed to their counts. Throws InputError for an input of the wrong shape or
  /// type.
  std::vector<HostTensor> run_host(const std::vector<HostTensor>& inputs, const Observer& observe = {});
  /// For an Observer: later layers reuse the memory.
  HostTensor read(const Bundle::Operand& operand);

  /// If the bundle has guards: waits for the last run, and throws InputError if it broke one.
  void check_sizes();

  /// Repeats the last run back to back, and gives the microseconds of one.
  double time_us(std::int64_t runs);

  /// Where a run leaves the size of an output's data-dependent axis.
  [[nodiscard]] DeviceAddress count_address(std::size_t output) const;
  /// Waits for the last run, checks its sizes, and returns that one.
  std::int64_t count(std::size_t output);

 private:
  using Memory = std::unique_ptr<void, std::function<void(void*)>>;

  /// An argument that is one of the caller's buffers, or a TMA descriptor of one.
  struct Binding {
    std::size_t step = 0;
    std::size_t argument = 0;
    DeviceAddress address = 0;
  };

  Memory allocate(std::int64_t bytes);
  [[nodiscard]] DeviceAddress address_of(const Bundle::Argument& argument) const;
  /// Writes the buffer at this address into a call.
  void bind(const Binding& binding);
  void bind_all(const void* const* inputs, void* const* outputs);
  void run_by_layer(const Observer& observe);
  std::int32_t state_word(std::int64_t offset);

  Bundle bundle_;
  Device& device_;
  Memory memory_;
  std::vector<std::unique_ptr<Module>> modules_;
  std::vector<Call> calls_;
  std::vector<Binding> bindings_;
  std::unique_ptr<CallGraph> graph_;
  /// For run_host: the inputs, then the outputs.
  std::vector<Memory> staging_;
  std::vector<void*> staged_;
};

}  // namespace kernfit
