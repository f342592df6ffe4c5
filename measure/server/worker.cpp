#include "measure/server/worker.h"

#include <fmt/format.h>

#include "kernfit/errors.h"
#include "measure/device/trial_runner.h"
#include "measure/rpc/messages.h"

namespace kernfit {
namespace {

Message reply_with(const Rejection& rejection) {
  return {JsonObject{{"findings", to_json(rejection.findings)}}};
}

class Worker {
 public:
  explicit Worker(const std::function<std::unique_ptr<Device>()>& open_device) : open_device_(open_device) {}

  Message answer(const Message& request) {
    const std::string type = text_at(request.head, "type");
    if (type == "hello") return hello(request);
    if (type == "start" && device_) return start(request);
    if (type == "task" && runner_) return load_task(request);
    if (type == "trial" && runner_) return trial(request);
    throw EnvironmentError(fmt::format("the request '{}' is unknown or out of order", type));
  }

 private:
  Message hello(const Message& request) {
    const std::int64_t protocol = integer_at(request.head, "protocol");
    if (protocol != kProtocolVersion) {
      throw EnvironmentError(
          fmt::format("the tuner speaks protocol {} and the worker {}; update the older one", protocol,
                      kProtocolVersion));
    }
    if (!device_) device_ = open_device_();
    DeviceReport report = device_->report();
    report.free_memory = device_->free_memory();
    return {JsonObject{{"protocol", kProtocolVersion}, {"device", to_json(report)}}};
  }

  Message start(const Message& request) {
    try {
      runner_ = std::make_unique<TrialRunner>(*device_, binary_of(request));
      return {JsonObject{}};
    } catch (const DeviceError& error) {
      return reply_with(
          reject(Verdict::DeviceFault, error.what(),
                 "check that the driver is no older than NVRTC, and that the GPU has memory free"));
    }
  }

  Message load_task(const Message& request) {
    const auto samples = runner_->load_task(
        text_at(request.head, "task"), plan_from_json(request.head.at("plan")), binary_of(request),
        check_of(request), numbers_from_json<std::int64_t>(request.head.at("samples")));
    if (const auto* rejection = std::get_if<Rejection>(&samples)) return reply_with(*rejection);
    return {JsonObject{{"samples", to_json(std::get<0>(samples))}}};
  }

  Message trial(const Message& request) {
    const std::string task = text_at(request.head, "task");
    if (!runner_->has_task(task)) return {JsonObject{{"needs_task", true}}};
    const auto outcome = runner_->run(task, plan_from_json(request.head.at("plan")), binary_of(request),
                                      timing_from_json(request.head.at("timing")));
    if (const auto* rejection = std::get_if<Rejection>(&outcome)) return reply_with(*rejection);
    return {to_json(std::get<Measurement>(outcome))};
  }

  const std::function<std::unique_ptr<Device>()>& open_device_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<TrialRunner> runner_;
};

}  // namespace

void serve_worker(const std::function<std::unique_ptr<Device>()>& open_device) {
  Worker worker(open_device);
  serve_parent([&](const Message& request) { return worker.answer(request); });
}

}  // namespace kernfit
