#include "interop/onnxruntime/device_memory.h"

#include "core/terminal.h"

namespace kernfit::ort {
namespace {

struct Allocator : OrtAllocator {
  explicit Allocator(std::shared_ptr<Gpu> its_gpu)
      : OrtAllocator{}, gpu(std::move(its_gpu)), info(memory_info_of(*gpu)) {
    version = kApiVersion;
    Alloc = Reserve = [](OrtAllocator* self, std::size_t bytes) noexcept -> void* {
      try {
        return static_cast<Allocator*>(self)->gpu->allocate(bytes);
      } catch (const std::exception& error) {
        // Null is all that it can give back, and every use of that is refused.
        print_err("kernfit: cannot allocate {} bytes on the GPU: {}\n", bytes, error.what());
        return nullptr;
      }
    };
    Free = [](OrtAllocator* self, void* block) noexcept {
      static_cast<Allocator*>(self)->gpu->release(block);
    };
    Info = [](const OrtAllocator* self) noexcept -> const OrtMemoryInfo* {
      return static_cast<const Allocator*>(self)->info.get();
    };
  }

  std::shared_ptr<Gpu> gpu;
  Owned<OrtMemoryInfo> info;
};

bool is_host(const OrtMemoryDevice* device) {
  return ep_api().MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU ||
         ep_api().MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

struct DataTransfer : OrtDataTransferImpl {
  explicit DataTransfer(Gpus its_gpus) : OrtDataTransferImpl{}, gpus(std::move(its_gpus)) {
    ort_version_supported = kApiVersion;
    Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<DataTransfer*>(self); };
    CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
                 const OrtMemoryDevice* to) noexcept {
      return static_cast<const DataTransfer*>(self)->can_copy(from, to);
    };
    CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                     std::size_t count) noexcept {
      return guarded([&] {
        for (std::size_t i = 0; i < count; ++i)
          static_cast<DataTransfer*>(self)->copy(from[i], to[i], streams != nullptr ? streams[i] : nullptr);
      });
    };
  }

  [[nodiscard]] Gpu* gpu_of(const OrtMemoryDevice* device) const {
    const std::uint32_t ordinal = ep_api().MemoryDevice_GetDeviceId(device);
    const bool is_ours = !is_host(device) && ep_api().MemoryDevice_GetVendorId(device) == kNvidia;
    return is_ours && ordinal < gpus.size() ? gpus[ordinal].get() : nullptr;
  }

  [[nodiscard]] bool can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
    if (gpu_of(from) == nullptr) return is_host(from) && gpu_of(to) != nullptr;
    return is_host(to) || gpu_of(to) != nullptr;
  }

  void copy(const OrtValue* from, OrtValue* to, OrtSyncStream* stream) const {
    Gpu* source = gpu_of(ep_api().Value_GetMemoryDevice(from));
    Gpu* target = gpu_of(ep_api().Value_GetMemoryDevice(to));
    const auto bytes = get<std::size_t>(api().GetTensorSizeInBytes, from);
    if (get<std::size_t>(api().GetTensorSizeInBytes, to) != bytes)
      throw InputError("a tensor cannot be copied to one of another size");
    const auto* data = get<const void*>(api().GetTensorData, from);
    auto* place = get<void*>(api().GetTensorMutableData, to);
    // The stream is another provider's.
    if (stream != nullptr) (source != nullptr ? source : target)->wait(api().SyncStream_GetHandle(stream));
    if (source == nullptr) {
      target->upload(place, data, bytes);
    } else {
      target == nullptr ? source->download(place, data, bytes) : source->copy(place, data, bytes);
    }
  }

  Gpus gpus;
};

}  // namespace

Owned<OrtMemoryInfo> memory_info_of(const Gpu& gpu) {
  return {get<OrtMemoryInfo*>(api().CreateMemoryInfo_V2, "Cuda", OrtMemoryInfoDeviceType_GPU, kNvidia,
                              gpu.ordinal(), OrtDeviceMemoryType_DEFAULT, std::size_t{0}, OrtDeviceAllocator),
          api().ReleaseMemoryInfo};
}

OrtAllocator* new_allocator(std::shared_ptr<Gpu> gpu) { return new Allocator(std::move(gpu)); }

void delete_allocator(OrtAllocator* allocator) {
  const std::unique_ptr<Allocator> owned(static_cast<Allocator*>(allocator));
  if (owned) owned->gpu->trim();
}

OrtDataTransferImpl* new_data_transfer(Gpus gpus) { return new DataTransfer(std::move(gpus)); }

bool is_on_host(const OrtValue* value) { return is_host(ep_api().Value_GetMemoryDevice(value)); }

}  // namespace kernfit::ort
