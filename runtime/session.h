#pragma once

#include <functional>

#include "core/host_tensor.h"
#include "runtime/bound_steps.h"
#include "runtime/shapes.h"

namespace kernfit {

/// Throws EnvironmentError, naming both, if the bundle is for another GPU or a newer driver.
void require_suited(const Bundle& bundle, const DeviceReport& device);

/// An input to time a model with, from 0 to 1 and always the same.
HostTensor random_tensor(const Bundle::Tensor& wanted);

/// An execution context of a bundle in a device's memory. Its members throw DeviceError.
class Session {
 public:
  /// Is called with each layer as soon as it has run.
  using Observer = std::function<void(const Bundle::Layer&)>;

  /// Throws EnvironmentError, before it allocates, if the device has too little memory free.
  Session(Bundle bundle, Device& device);
  /// Another context, which shares the weights and the kernels. Both may run at once.
  [[nodiscard]] std::unique_ptr<Session> sibling() const;

  /// The bundle as it was read, without its weights and cubins, which are freed once uploaded.
  [[nodiscard]] const Bundle& whole() const { return loaded_->bundle; }
  /// The one of its shapes that runs take now, with the present sizes. At first that is the first one's
  /// largest.
  [[nodiscard]] const Bundle& bundle() const { return current_->bundle(); }
  /// In the order of the bundle's steps, with the buffers of the last run.
  [[nodiscard]] const std::vector<Call>& calls() const { return current_->calls(); }

  /// For the runs from now on. It allocates nothing. Throws InputError for shapes that the bundle does not
  /// take.
  void set_shapes(InputShapes shapes);

  /// Queues one run. Throws InputError for a buffer that is null or not aligned.
  void run(const void* const* inputs, void* const* outputs, void* stream);
  /// Copies the inputs in, runs, checks the sizes, and copies the outputs out.
  void run_host(const void* const* inputs, void* const* outputs, const Observer& observe = {});
  /// The same, at the inputs' shapes, with outputs trimmed to their counts. Throws InputError for an input of
  /// the wrong shape or type.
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

  struct Loaded {
    Bundle bundle;
    Memory weights;
    std::vector<std::unique_ptr<Module>> modules;
    /// For each of its shapes.
    std::vector<BoundSteps::Kernels> kernels;
  };

  Session(std::shared_ptr<const Loaded> loaded, Device& device);
  static Memory allocate(Device& device, std::int64_t bytes);
  static std::shared_ptr<const Loaded> load(Bundle bundle, Device& device);

  void add_staging();
  void bind(const void* const* inputs, void* const* outputs, void* stream);
  void run_by_layer(const Observer& observe);
  std::int32_t state_word(std::int64_t offset);

  std::shared_ptr<const Loaded> loaded_;
  Device& device_;
  /// The arena, and then the state.
  Memory memory_;
  std::vector<std::unique_ptr<BoundSteps>> shapes_;
  BoundSteps* current_ = nullptr;
  /// The last run's. The driver keeps only the runs of one graph in order.
  BoundSteps* launched_ = nullptr;
  void* stream_ = nullptr;
  std::vector<std::int64_t> sizes_;
  /// For run_host: the inputs, then the outputs.
  std::vector<Memory> staging_;
  std::vector<void*> staged_;
};

}  // namespace kernfit
