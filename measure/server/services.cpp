#include "measure/server/services.h"

#include <numeric>

#include "core/errors.h"
#include "measure/compile/compile_pool.h"

namespace kernfit {
namespace {

constexpr std::int64_t kMostGpus = 64;
/// A small board has memory for few compilers, and must keep a core for the worker.
constexpr int kMostCompilers = 4;

}  // namespace

void Services::submit(std::optional<std::int64_t> gpu, ServerJob job) {
  const std::vector<std::int64_t>& offered = options_.gpus;
  const std::int64_t number = gpu.value_or(offered.empty() ? 0 : offered.front());
  if (offered.empty() ? number < 0 || number >= kMostGpus : std::ranges::count(offered, number) == 0)
    throw environment_error("the server does not offer GPU {}; choose another with --device", number);

  const std::string type = type_of(job.requests.back());
  if (type == "compile") {
    const std::scoped_lock lock(mutex_);
    if (!compilers_.contains(number)) throw EnvironmentError("the board has no NVRTC that suits its GPU");
    compilers_.at(number).submit(std::move(job));
    return;
  }
  if (type == "hello") {
    job.on_done = [this, number, done = std::move(job.on_done)](Batch replies) {
      Message& reply = replies.back();
      if (reply.has("device"))
        reply.head.as_object()["server"] =
            to_json(describe(number, device_report_from_json(reply.head.at("device"))));
      done(std::move(replies));
    };
  }
  Command worker = options_.worker;
  worker.push_back(std::to_string(number));
  workers_.try_emplace(number, worker, 1).first->second.submit(std::move(job));
}

ServerReport Services::describe(std::int64_t gpu, const DeviceReport& device) {
  ServerReport report{options_.version, options_.instance, gpu, options_.gpus};
  if (report.gpus.empty()) {
    report.gpus.resize(static_cast<std::size_t>(std::min(device.gpu_count, kMostGpus)));
    std::iota(report.gpus.begin(), report.gpus.end(), 0);
  }
  if (const std::optional<Toolchain> toolchain = toolchain_for(device)) {
    report.nvrtc_version = toolchain->version;
    report.compilers = std::clamp(available_cores() - 1, 1, kMostCompilers);
    const std::scoped_lock lock(mutex_);
    compilers_.try_emplace(gpu, toolchain->command, report.compilers);
  }
  return report;
}

std::optional<Toolchain> Services::toolchain_for(const DeviceReport& device) {
  std::call_once(searched_, [&] { toolchains_ = probe_toolchains(options_.toolchains).found; });
  try {
    const Target gpu{.arch = device.properties.at("arch"), .cuda = device.driver_version};
    return choose_toolchain(toolchains_, gpu, device.driver_version);
  } catch (const EnvironmentError&) {
    return std::nullopt;
  }
}

}  // namespace kernfit
