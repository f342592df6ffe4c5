#include "interop/onnxruntime/gpu.h"

#include <bit>
#include <utility>

namespace kernfit::ort {
namespace {

/// Four sizes to each power of two, so that tensors of changing shapes find blocks again.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 4, 512);
  return std::max(step, (bytes + step - 1) / step * step);
}

}  // namespace

const std::shared_ptr<Device>& Gpu::device() {
  const std::scoped_lock lock(mutex_);
  if (!device_) device_ = open_cuda_device(ordinal_, Binding::InScopes);
  return device_;
}

void* Gpu::allocate(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const std::size_t size = block_size(bytes);
  std::vector<void*>& blocks = unused_[size];
  if (!blocks.empty()) {
    void* block = blocks.back();
    blocks.pop_back();
    return block;
  }
  const DeviceScope scope(*device());
  if (std::cmp_less(device_->free_memory() / 2, size)) trim();
  void* block = std::bit_cast<void*>(device_->allocate(static_cast<std::int64_t>(size)));
  sizes_[block] = size;
  return block;
}

void Gpu::release(void* block) noexcept {
  const std::scoped_lock lock(mutex_);
  if (const auto found = sizes_.find(block); found != sizes_.end()) unused_[found->second].push_back(block);
}

void Gpu::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  if (!device_) return;
  try {
    const DeviceScope scope(*device_);
    for (auto& [size, blocks] : unused_) {
      for (void* block : std::exchange(blocks, {})) {
        device_->release(std::bit_cast<DeviceAddress>(block));
        sizes_.erase(block);
      }
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): at exit, the driver may have gone first
  }
}

void Gpu::upload(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(*device());
  driver_.call("cuMemcpyHtoDAsync_v2", to, from, bytes, nullptr);
  wait(nullptr);
}

void Gpu::download(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(*device());
  driver_.call("cuMemcpyDtoH_v2", to, from, bytes);
}

void Gpu::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0 || to == from) return;
  const DeviceScope scope(*device());
  driver_.call("cuMemcpyDtoDAsync_v2", to, from, bytes, nullptr);
  wait(nullptr);
}

void Gpu::wait(void* stream) {
  const DeviceScope scope(*device());
  driver_.call("cuStreamSynchronize", stream);
}

}  // namespace kernfit::ort
