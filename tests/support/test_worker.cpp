// A worker whose GPU is the emulator, with made-up times and faults on demand. Nothing outside the tests uses
// it.
//
// KERNFIT_TEST_FAULTS lists what happens to each candidate in turn, such as "ok,crash,hang"; those after the
// list are fine. The count is kept in the working folder, so that it outlives a worker. A first word of
// "broken" or "full" is a fault of the whole device instead.

#include <fstream>
#include <thread>
#include <utility>

#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "measure/emulate/emulated_device.h"
#include "measure/server/worker.h"

namespace kernfit {
namespace {

constexpr double kControlUs = 30;

/// Stands for the control kernel, which is only ever timed.
class ControlModule final : public Module {
 public:
  void* kernel(const std::string& /*name*/, std::int64_t /*dynamic_shared*/) override { return nullptr; }
};

class SharedModule final : public Module {
 public:
  explicit SharedModule(std::shared_ptr<Module> module) : module_(std::move(module)) {}
  void* kernel(const std::string& name, std::int64_t dynamic_shared) override {
    return module_->kernel(name, dynamic_shared);
  }
  std::optional<Variable> variable(const std::string& name) override { return module_->variable(name); }

 private:
  std::shared_ptr<Module> module_;
};

class SimulatedGpu final : public EmulatedDevice {
 public:
  SimulatedGpu() : EmulatedDevice(find_target("h100")) {}

  DeviceReport report() override { return {"Simulated H100", 13000, {{"arch", 90}, {"sm_count", 132}}}; }

  std::int64_t free_memory() override { return faults_ == "full" ? 1 << 20 : EmulatedDevice::free_memory(); }

  DeviceAddress allocate(std::int64_t bytes) override {
    if (faults_ == "broken")
      throw DeviceError(DeviceError::Cause::Fault, "the simulated GPU has fallen off the bus");
    return EmulatedDevice::allocate(bytes);
  }

  std::unique_ptr<Module> load(const Binary& binary) override {
    // The harness is loaded a second time for the control kernel.
    if (contains(binary.source, "void control(") && std::exchange(has_harness_, true))
      return std::make_unique<ControlModule>();
    // They would take the emulator hours.
    if (contains(binary.source, "peak_bandwidth("))
      throw DeviceError(DeviceError::Cause::OutOfMemory, "the peak rates are not simulated");
    const bool is_candidate = binary.source.find("conv2d_params") != std::string::npos;
    fault_ = is_candidate ? next_fault() : "";
    time_us_ = 5 + static_cast<double>(std::hash<std::string>()(binary.source) % 1000) / 100;
    if (fault_ == "crash") std::abort();
    if (fault_ == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
    if (fault_ == "memory")
      throw DeviceError(DeviceError::Cause::OutOfMemory, "the simulated allocation failed");
    Binary changed = binary;
    if (fault_ == "garbage") {
      constexpr std::string_view kEpilogue = "float epilogue(float x, float bias, float residual) {";
      changed.source.insert(changed.source.find(kEpilogue) + kEpilogue.size(), " x += 1.0f;");
      time_us_ = 0.1;
    }
    // Compiling for the host is what a trial costs here, and a finalist is loaded once a round.
    std::shared_ptr<Module>& module = modules_[changed.source];
    if (!module) module = EmulatedDevice::load(changed);
    return std::make_unique<SharedModule>(module);
  }

  void launch(const Call& call) override {
    // As on a real GPU, nothing in this process works after a fault.
    poisoned_ = poisoned_ || fault_ == "fault";
    if (poisoned_) throw DeviceError(DeviceError::Cause::Fault, "a simulated illegal address");
    EmulatedDevice::launch(call);
  }

  std::vector<double> time(std::span<const Call> calls, std::int64_t /*repeats*/,
                           std::int64_t replays) override {
    if (calls.front().kernel == nullptr) return {kControlUs};
    if (fault_ != "once") {
      for (const Call& call : calls) launch(call);
    }
    std::vector<double> times(static_cast<std::size_t>(replays), time_us_);
    return times;
  }

 private:
  [[nodiscard]] std::string next_fault() const {
    std::ofstream("candidates", std::ios::app) << '.';
    const std::size_t index = std::filesystem::file_size("candidates") - 1;
    const auto faults = split(faults_, ',');
    return index < faults.size() ? std::string(faults[index]) : "";
  }

  std::string faults_ = environment("KERNFIT_TEST_FAULTS");
  std::map<std::string, std::shared_ptr<Module>> modules_;
  std::string fault_;
  double time_us_ = 0;
  bool poisoned_ = false;
  bool has_harness_ = false;
};

}  // namespace
}  // namespace kernfit

int main() {
  kernfit::serve_worker([] { return std::make_unique<kernfit::SimulatedGpu>(); });
}
