#include "measure/device/cuda_device.h"

#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "measure/device/driver_constants.h"
#include "measure/device/jetson.h"

namespace kernfit {
namespace {

using Handle = Driver::Handle;
using Owner = Driver::Owner;

class CudaModule final : public Module {
 public:
  CudaModule(const Driver& driver, const std::string& cubin) : driver_(driver) {
    module_ = driver_.create("cuModuleLoadData", "cuModuleUnload", static_cast<const void*>(cubin.c_str()));
  }

  void* kernel(const std::string& name, std::int64_t dynamic_shared) override {
    Handle function = nullptr;
    driver_.call("cuModuleGetFunction", &function, module_.get(), name.c_str());
    if (dynamic_shared > 0) {
      driver_.call("cuFuncSetAttribute", function, driver::kMaxDynamicSharedAttribute,
                   static_cast<int>(dynamic_shared));
    }
    return function;
  }

  std::optional<Variable> variable(const std::string& name) override {
    DeviceAddress address = 0;
    std::size_t bytes = 0;
    const int status =
        driver_.status_of("cuModuleGetGlobal_v2", &address, &bytes, module_.get(), name.c_str());
    if (status == driver::kNotFound) return std::nullopt;
    driver_.check("cuModuleGetGlobal_v2", status);
    return Variable{address, static_cast<std::int64_t>(bytes)};
  }

  std::optional<KernelResources> resources(const std::string& name) override {
    const auto attribute = [&, function = kernel(name, 0)](int which) {
      int value = 0;
      driver_.call("cuFuncGetAttribute", &value, which, function);
      return value;
    };
    return KernelResources{name, attribute(driver::kRegistersAttribute),
                           attribute(driver::kStaticSharedAttribute), attribute(driver::kLocalAttribute),
                           attribute(driver::kConstantAttribute)};
  }

 private:
  const Driver& driver_;
  Owner module_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, Binding binding) {
    start_driver();
    driver_.call("cuDeviceGetCount", &count_);
    if (ordinal >= count_) throw environment_error("there is no GPU {}: the driver sees {}", ordinal, count_);

    driver_.call("cuDeviceGet", &device_, ordinal);
    driver_.call("cuDevicePrimaryCtxRetain", &context_, device_);
    std::optional<DeviceScope> scope;
    if (binding == Binding::InScopes) {
      scope.emplace(*this);
    } else {
      if (const std::string wanted = environment("KERNFIT_SMS"); !wanted.empty()) keep_to_sms(wanted);
      driver_.call("cuCtxSetCurrent", context_);
    }
    stream_owner_ = driver_.create("cuStreamCreate", "cuStreamDestroy_v2", driver::kNonBlockingStream);
    stream_ = stream_owner_.get();
  }

  void enter() override { driver_.call("cuCtxPushCurrent_v2", context_); }
  void leave() noexcept override {
    Handle popped = nullptr;
    pop_(&popped);
  }

  std::unique_ptr<CallGraph> record(std::span<const Call> calls,
                                    const std::vector<std::vector<std::size_t>>& after) override {
    driver_.call("cuStreamSynchronize", stream_);
    return record_cuda_graph(driver_, calls, after);
  }

  DeviceReport report() override {
    std::array<char, 256> name{};
    int version = 0;
    std::size_t memory = 0;
    driver_.call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device_);
    driver_.call("cuDriverGetVersion", &version);
    driver_.call("cuDeviceTotalMem_v2", &memory, device_);
    std::array<unsigned char, 16> uuid{};
    driver_.call("cuDeviceGetUuid", uuid.data(), device_);
    DeviceReport result{.name = name.data(),
                        .driver_version = version,
                        .uuid = fmt::format("{:02x}", fmt::join(uuid, "")),
                        .gpu_count = count_};
    result.properties["arch"] = 10 * attribute(driver::kComputeMajor) + attribute(driver::kComputeMinor);
    result.properties["memory_mib"] = static_cast<std::int64_t>(memory >> 20);
    for (const driver::Property& property : driver::kProperties) {
      result.properties[std::string(property.key)] = attribute(property.attribute) / property.divisor;
    }
    if (green_sms_ > 0) result.properties["sm_count"] = green_sms_;
    // DDR makes two transfers a cycle. A Jetson's driver does not report its memory's real clock.
    if (attribute(driver::kIntegrated) == 0) {
      result.properties["bandwidth_mb_s"] =
          attribute(driver::kMemoryClockKhz) * attribute(driver::kMemoryBusBits) / 4000;
    } else {
      result.module = jetson::module();
      if (const auto mode = jetson::power_mode()) result.properties["power_mode"] = *mode;
    }
    if (attribute(driver::kKernelTimeout) != 0) result.properties["watchdog"] = 1;
    return result;
  }

  std::int64_t free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    driver_.call("cuMemGetInfo_v2", &free, &total);
    // Where memory is the CPU's, the driver counts the page cache as used.
    return std::max(static_cast<std::int64_t>(free),
                    attribute(driver::kIntegrated) != 0 ? jetson::available_memory() : 0);
  }

  DeviceAddress allocate(std::int64_t bytes) override {
    DeviceAddress address = 0;
    driver_.call("cuMemAlloc_v2", &address, static_cast<std::size_t>(bytes));
    return address;
  }

  void release(DeviceAddress address) noexcept override { free_(address); }

  void set_bytes(DeviceAddress address, std::uint8_t value, std::int64_t bytes) override {
    driver_.call("cuMemsetD8Async", address, value, static_cast<std::size_t>(bytes), stream_);
  }

  void write(DeviceAddress to, std::span<const std::byte> from) override {
    driver_.call("cuMemcpyHtoDAsync_v2", to, from.data(), from.size(), stream_);
    driver_.call("cuStreamSynchronize", stream_);
  }

  void read(DeviceAddress from, std::span<std::byte> to) override {
    driver_.call("cuStreamSynchronize", stream_);
    driver_.call("cuMemcpyDtoH_v2", to.data(), from, to.size());
  }

  std::string assemble(const std::string& ptx) override {
    Handle state = nullptr;
    driver_.call("cuLinkCreate_v2", 0U, nullptr, nullptr, &state);
    const Owner linker = driver_.own(state, "cuLinkDestroy");
    driver_.call("cuLinkAddData_v2", state, driver::kPtxInput, ptx.c_str(), ptx.size() + 1, "kernel.ptx", 0U,
                 nullptr, nullptr);
    const char* cubin = nullptr;
    std::size_t size = 0;
    driver_.call("cuLinkComplete", state, &cubin, &size);
    return {cubin, size};
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    return std::make_unique<CudaModule>(driver_, binary.cubin);
  }

  void launch(const Call& call) override { launch_kernel(driver_, call, stream_); }

  EncodedMap encode(const TensorMap& map, DeviceAddress address) override {
    return encode_tensor_map(driver_, map, address);
  }

  std::vector<double> time(std::span<const Call> calls, std::int64_t repeats, std::int64_t replays) override {
    const Owner graph = capture(calls, repeats);
    const auto count = static_cast<std::size_t>(replays);
    while (events_.size() <= count)
      events_.push_back(driver_.create("cuEventCreate", "cuEventDestroy_v2", 0U));
    // The first replay warms up and is not timed. All are queued at once, so the GPU does not wait for the
    // host.
    for (std::size_t i = 0; i <= count; ++i) {
      driver_.call("cuGraphLaunch", graph.get(), stream_);
      driver_.call("cuEventRecord", events_[i].get(), stream_);
    }
    driver_.call("cuStreamSynchronize", stream_);
    std::vector<double> times(count);
    for (std::size_t i = 0; i < count; ++i) {
      float milliseconds = 0;
      driver_.call("cuEventElapsedTime", &milliseconds, events_[i].get(), events_[i + 1].get());
      times[i] = 1000.0 * milliseconds / static_cast<double>(repeats);
    }
    return times;
  }

 private:
  void start_driver() const {
    const int status = driver_.status_of("cuInit", 0U);
    if (status == driver::kSuccess) return;
    if (status == driver::kStubLibrary) {
      throw EnvironmentError(
          "libcuda.so.1 is the toolkit's stub, not a driver; take its 'stubs' folder off "
          "LD_LIBRARY_PATH, or install a driver");
    }
    const char* remedy = "check that nvidia-smi works, and reboot after a driver update";
    if (status == driver::kNoDevice) remedy = "check CUDA_VISIBLE_DEVICES and nvidia-smi";
    if (status == driver::kNotSupported)
      remedy = "on a Jetson, the user needs the groups video and render: sudo usermod -aG video,render $USER";
    throw environment_error("the driver does not start: {}; {}", driver_.describe(status), remedy);
  }

  /// Gives 0 for an attribute that an old driver does not know.
  [[nodiscard]] std::int64_t attribute(int which) const {
    int value = 0;
    return driver_.status_of("cuDeviceGetAttribute", &value, which, device_) == driver::kSuccess ? value : 0;
  }

  Owner capture(std::span<const Call> calls, std::int64_t repeats) {
    driver_.call("cuStreamBeginCapture_v2", stream_, driver::kThreadLocalCapture);
    for (std::int64_t i = 0; i < repeats; ++i) {
      for (const Call& call : calls) launch(call);
    }
    Handle graph = nullptr;
    driver_.call("cuStreamEndCapture", stream_, &graph);
    const Owner captured = driver_.own(graph, "cuGraphDestroy");
    return driver_.create("cuGraphInstantiate", "cuGraphExecDestroy", graph, nullptr, nullptr,
                          std::size_t{0});
  }

  /// Replaces the context by a green one. The driver rounds its SMs up to whole groups.
  void keep_to_sms(const std::string& wanted) {
    driver::DeviceResource all;
    driver::DeviceResource part;
    driver_.call("cuDeviceGetDevResource", device_, &all, driver::kSmResource);
    const std::int64_t least = parse_integer(wanted).value_or(0);
    if (least < 1 || least > all.sm_count)
      throw environment_error("KERNFIT_SMS is '{}'; set it to a number from 1 to {}", printable(wanted),
                              all.sm_count);
    unsigned parts = 1;
    Handle description = nullptr;
    driver_.call("cuDevSmResourceSplitByCount", &part, &parts, &all, nullptr, 0U,
                 static_cast<unsigned>(least));
    driver_.call("cuDevResourceGenerateDesc", &description, &part, 1U);
    green_ = driver_.create("cuGreenCtxCreate", "cuGreenCtxDestroy", description, device_,
                            driver::kGreenDefaultStream);
    driver_.call("cuCtxFromGreenCtx", &context_, green_.get());
    green_sms_ = part.sm_count;
  }

  Driver driver_;
  int (*free_)(DeviceAddress) = driver_.function<int(DeviceAddress)>("cuMemFree_v2");
  int (*pop_)(Handle*) = driver_.function<int(Handle*)>("cuCtxPopCurrent_v2");
  int count_ = 0;
  int device_ = 0;
  Handle context_ = nullptr;
  Owner green_;
  std::int64_t green_sms_ = 0;
  Owner stream_owner_;
  Handle stream_ = nullptr;
  std::vector<Owner> events_;
};

}  // namespace

void launch_kernel(const Driver& driver, const Call& call, void* stream) {
  const auto size = [](std::int64_t value) { return static_cast<unsigned>(value); };
  std::vector<void*> arguments = call.argument_pointers();
  driver.call("cuLaunchKernel", call.kernel, size(call.grid[0]), size(call.grid[1]), size(call.grid[2]),
              size(call.block[0]), size(call.block[1]), size(call.block[2]), size(call.dynamic_shared),
              stream, arguments.data(), nullptr);
}

std::unique_ptr<Device> open_cuda_device(int ordinal, Binding binding) {
  try {
    return std::make_unique<CudaDevice>(ordinal, binding);
  } catch (const DeviceError& error) {
    throw environment_error(
        "cannot open GPU {}: {}; check with nvidia-smi that it is healthy and has "
        "memory free",
        ordinal, error.what());
  }
}

}  // namespace kernfit
