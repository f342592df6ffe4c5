// The plug-in's entry points, and the devices that it offers.

#include <algorithm>

#include "core/text.h"
#include "interop/onnxruntime/device_memory.h"
#include "interop/onnxruntime/provider.h"

namespace kernfit::ort {
namespace {

constexpr const char* kOrdinalKey = "cuda_device_id";

class Factory : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{} {
    ort_version_supported = kApiVersion;
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "kernfit"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return KERNFIT_VERSION; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* found, std::size_t count,
                             OrtEpDevice** devices, std::size_t room, std::size_t* given) noexcept {
      return guarded([&] { *given = of(self).list_devices({found, count}, {devices, room}); });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*,
                  const OrtKeyValuePairs* const* metadata, std::size_t count,
                  const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
      return guarded([&] {
        *provider =
            std::make_unique<Provider>(of(self).setting_for({metadata, count}, session, logger)).release();
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return guarded([&] {
        const auto ordinal = static_cast<std::size_t>(get<int>(api().MemoryInfoGetId, memory));
        *allocator = new_allocator(of(self).gpus_.at(ordinal));
      });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept { delete_allocator(allocator); };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      return guarded(
          [&] { *transfer = of(self).gpus_.empty() ? nullptr : new_data_transfer(of(self).gpus_); });
    };
    find_gpus();
  }

 private:
  static Factory& of(OrtEpFactory* self) { return *static_cast<Factory*>(self); }

  /// ONNX Runtime's own discovery misses a Jetson's GPU, and knows nothing of CUDA_VISIBLE_DEVICES.
  void find_gpus() {
    int count = 0;
    try {
      const Driver driver;
      driver.call("cuInit", 0U);
      driver.call("cuDeviceGetCount", &count);
    } catch (const std::exception& error) {
      why_no_gpu_ = error.what();
    }
    for (int ordinal = 0; ordinal < count; ++ordinal) gpus_.push_back(std::make_shared<Gpu>(ordinal));
  }

  /// One for each GPU. Without any, the CPU stands in, for the emulator.
  std::size_t list_devices(std::span<const OrtHardwareDevice* const> found, std::span<OrtEpDevice*> devices) {
    if (gpus_.empty()) {
      const auto cpu = std::ranges::find(found, OrtHardwareDeviceType_CPU, api().HardwareDevice_Type);
      if (cpu == found.end() || devices.empty()) return 0;
      devices[0] = get<OrtEpDevice*>(ep_api().CreateEpDevice, this, *cpu, nullptr, nullptr);
      return 1;
    }
    const std::size_t count = std::min(gpus_.size(), devices.size());
    for (std::size_t i = 0; i < count; ++i) {
      OrtKeyValuePairs* pairs = nullptr;
      api().CreateKeyValuePairs(&pairs);
      const Owned<OrtKeyValuePairs> metadata(pairs, api().ReleaseKeyValuePairs);
      api().AddKeyValuePair(pairs, kOrdinalKey, std::to_string(i).c_str());
      hardware_.emplace_back(get<OrtHardwareDevice*>(ep_api().CreateHardwareDevice, OrtHardwareDeviceType_GPU,
                                                     kNvidia, static_cast<std::uint32_t>(i), "NVIDIA", pairs),
                             ep_api().ReleaseHardwareDevice);
      devices[i] = get<OrtEpDevice*>(ep_api().CreateEpDevice, this, hardware_.back().get(), pairs, nullptr);
      check(ep_api().EpDevice_AddAllocatorInfo(devices[i],
                                               memory_.emplace_back(memory_info_of(*gpus_[i])).get()));
    }
    return count;
  }

  [[nodiscard]] Setting setting_for(std::span<const OrtKeyValuePairs* const> devices,
                                    const OrtSessionOptions* session, const OrtLogger* logger) const {
    if (devices.size() != 1) throw InputError("a session runs on one GPU; give the provider one device");
    const char* text = api().GetKeyValue(devices.front(), kOrdinalKey);
    const std::int64_t ordinal = text != nullptr ? parse_integer(text).value_or(0) : 0;
    Setting setting{Options(session, static_cast<int>(ordinal)), Logger(logger),
                    gpus_.empty() ? nullptr : gpus_.at(static_cast<std::size_t>(ordinal))};
    if (!setting.gpu && !setting.options.emulate)
      throw environment_error("{}. The option emulate runs the kernels on the CPU", why_no_gpu_);
    // So that a GPU that cannot be opened is not first met by the allocator, which has no way to say so.
    if (setting.gpu) setting.gpu->device();
    return setting;
  }

  Gpus gpus_;
  std::string why_no_gpu_ = "the driver sees no GPU";
  std::vector<Owned<OrtHardwareDevice>> hardware_;
  std::vector<Owned<OrtMemoryInfo>> memory_;
};

}  // namespace
}  // namespace kernfit::ort

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime's names

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t room, std::size_t* count) {
  namespace ort = kernfit::ort;
  const OrtApi* api = base->GetApi(ort::kApiVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "kernfit needs ONNX Runtime 1.24 or later");
  ort::set_api(*api);
  return ort::guarded([&] {
    *count = std::min<std::size_t>(room, 1);
    if (room > 0) factories[0] = new ort::Factory();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<kernfit::ort::Factory*>(factory);
  return nullptr;
}

// NOLINTEND(readability-identifier-naming)
