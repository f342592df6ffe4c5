#pragma once

#include <map>
#include <mutex>

#include "measure/device/cuda_device.h"

namespace kernfit::ort {

/// A GPU's memory, for tensors that ONNX Runtime holds. Any thread may call. The provider's runs and copies
/// are all on the default stream, which keeps them in order.
class Gpu {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {}

  [[nodiscard]] int ordinal() const { return ordinal_; }
  /// It is opened on first use, since a context takes time and memory.
  const std::shared_ptr<Device>& device();

  /// Blocks are kept for reuse: the driver takes longer to allocate and free one than many a model to run.
  void* allocate(std::size_t bytes);
  void release(void* block) noexcept;
  /// Gives the unused blocks back to the driver.
  void trim() noexcept;

  // Each has finished when it returns.
  void upload(void* to, const void* from, std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes);
  void copy(void* to, const void* from, std::size_t bytes);
  void wait(void* stream);

 private:
  int ordinal_;
  Driver driver_;
  std::recursive_mutex mutex_;
  std::shared_ptr<Device> device_;
  std::map<void*, std::size_t> sizes_;
  std::map<std::size_t, std::vector<void*>> unused_;
};

}  // namespace kernfit::ort
