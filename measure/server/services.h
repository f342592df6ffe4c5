#pragma once

#include <map>
#include <mutex>

#include "measure/compile/toolchain.h"
#include "measure/rpc/messages.h"
#include "measure/server/worker_pool.h"

namespace kernfit {

struct ServiceOptions {
  /// Runs serve_worker on the GPU whose number is appended.
  Command worker;
  ToolchainSearch toolchains;
  /// The GPUs to offer; all if empty.
  std::vector<std::int64_t> gpus;
  /// See ServerReport.
  std::string version;
  std::string instance;
};

/// What a server does for its clients: one worker for each GPU, and compilers where the board has an NVRTC.
/// Nothing starts until a client asks.
class Services {
 public:
  explicit Services(ServiceOptions options) : options_(std::move(options)) {}

  /// Throws EnvironmentError for a GPU or a compiler that is not on offer.
  void submit(std::optional<std::int64_t> gpu, ServerJob job);

 private:
  ServerReport describe(std::int64_t gpu, const DeviceReport& device);
  std::optional<Toolchain> toolchain_for(const DeviceReport& device);

  ServiceOptions options_;
  std::once_flag searched_;
  std::vector<Toolchain> toolchains_;
  /// Guards `compilers_`, to which a worker's thread adds.
  std::mutex mutex_;
  std::map<std::int64_t, WorkerPool> compilers_;
  std::map<std::int64_t, WorkerPool> workers_;
};

}  // namespace kernfit
