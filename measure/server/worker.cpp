#include "measure/server/worker.h"

#include "core/errors.h"
#include "measure/compile/cubin.h"
#include "measure/device/harness.h"
#include "measure/device/trial_runner.h"
#include "measure/rpc/messages.h"

namespace kernfit {
namespace {

class Worker {
 public:
  explicit Worker(const std::function<std::unique_ptr<Device>()>& open_device) : open_device_(open_device) {}

  Message answer(const Message& request) {
    const std::string type = type_of(request);
    if (type == "hello") return hello(request);
    if (type == "inspect") return inspect(request);
    if (type == "start") return start(request);
    if (type == "task" && measurement_) return load_task(request);
    if (type == "trial") return trial(request);
    if (type == "run") return run(request);
    throw environment_error("the request '{}' is unknown or out of order", type);
  }

 private:
  struct MeasurementContext {
    MeasurementContext(Device& device, const Binary& harness)
        : cubin(harness.cubin), runner(device, harness), control(device, harness) {}

    std::string cubin;
    TrialRunner runner;
    ControlKernel control;
  };

  Device& device() {
    if (!device_) device_ = open_device_();
    return *device_;
  }

  Message hello(const Message& request) {
    require_same_protocol(request);
    DeviceReport report = device().report();
    report.free_memory = device().free_memory();
    return {JsonObject{{"protocol", kProtocolVersion},
                       {"device", to_json(report)},
                       {"features", to_json(known_features())}}};
  }

  /// Loads a cubin or PTX, and gives the cubin with what the driver says of its kernels.
  Message inspect(const Message& request) {
    try {
      const std::string cubin = request.has("ptx") ? device().assemble(request.bytes) : request.bytes;
      const std::unique_ptr<Module> module = device().load({.cubin = cubin});
      JsonObject kernels;
      for (const KernelResources& stated : read_cubin(cubin).kernels) {
        const KernelResources loaded = module->resources(stated.name).value_or(stated);
        kernels[stated.name] = {{"registers", loaded.registers},
                                {"static_shared", loaded.static_shared},
                                {"stack", loaded.stack},
                                {"constant_memory", loaded.constant_memory}};
      }
      return {JsonObject{{"kernels", kernels}}, cubin};
    } catch (const DeviceError& error) {
      return reply_with(reject(Verdict::CompileError,
                               fmt::format("the board's driver refuses the kernel: {}", error.what())));
    }
  }

  Message start(const Message& request) {
    try {
      const Binary harness = binary_of(request);
      // A client that sends the same harness keeps the runner, and so other clients' tasks.
      if (measurement_ && measurement_->cubin != harness.cubin) measurement_.reset();
      if (!measurement_) measurement_ = std::make_unique<MeasurementContext>(device(), harness);
      return {JsonObject{{"control_us", measurement_->control.time_us()}}};
    } catch (const DeviceError& error) {
      return reply_with(
          reject(Verdict::DeviceFault, error.what(),
                 "check that the driver is no older than NVRTC, and that the GPU has memory free"));
    }
  }

  Message load_task(const Message& request) {
    const auto samples = measurement_->runner.load_task(
        text_at(request.head, "task"), plan_from_json(request.head.at("plan")), binary_of(request),
        check_of(request), numbers_from_json<std::int64_t>(request.head.at("samples")));
    if (const auto* rejection = std::get_if<Rejection>(&samples)) return reply_with(*rejection);
    return {JsonObject{{"samples", to_json(std::get<0>(samples))}}};
  }

  Message trial(const Message& request) {
    const std::string task = text_at(request.head, "task");
    if (!measurement_ || !measurement_->runner.has_task(task)) return {JsonObject{{"needs_task", true}}};
    auto outcome = measurement_->runner.run(task, plan_from_json(request.head.at("plan")), binary_of(request),
                                            timing_from_json(request.head.at("timing")));
    if (const auto* rejection = std::get_if<Rejection>(&outcome)) return reply_with(*rejection);
    auto& measurement = std::get<Measurement>(outcome);
    measurement.control_us = measurement_->control.time_us();
    return {to_json(measurement)};
  }

  Message run(const Message& request) {
    if (!measurement_) return {JsonObject{{"needs_start", true}}};
    auto outcome = measurement_->runner.run_once(
        plan_from_json(request.head.at("plan")), binary_of(request), check_of(request),
        mapped(request.head.at("fetch").as_array(),
               [](const Json& name) { return std::string(name.as_string()); }));
    if (const auto* rejection = std::get_if<Rejection>(&outcome)) return reply_with(*rejection);
    return {JsonObject(), std::get<std::string>(std::move(outcome))};
  }

  const std::function<std::unique_ptr<Device>()>& open_device_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<MeasurementContext> measurement_;
};

}  // namespace

void serve_worker(const std::function<std::unique_ptr<Device>()>& open_device) {
  Worker worker(open_device);
  serve_parent([&](const Message& request) { return worker.answer(request); });
}

}  // namespace kernfit
