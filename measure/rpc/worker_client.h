#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/check.h"
#include "measure/rpc/child_process.h"
#include "measure/rpc/messages.h"

namespace kernfit {

/// The data that a task's candidates are checked on.
struct TaskData {
  /// Names the data on the worker.
  std::string id;
  VerifiedBinary reference;
  Check check;
  /// The CPU's value of one element of the output, with which the reference itself is spot-checked. Empty
  /// where the check holds the whole output.
  std::function<double(std::int64_t)> expected;
};

/// A task that cannot be measured at all, such as one whose tensors do not fit in the free memory. No
/// candidate is to blame.
struct TaskFailure {
  Rejection cause;
};

using TrialResult = std::variant<Measurement, Rejection, TaskFailure>;

/// Supervises a worker process. A fault poisons a CUDA context and a running kernel cannot be cancelled, so
/// after either the worker is killed and the next trial starts a fresh one. What no candidate can have caused
/// is thrown as an EnvironmentError.
class WorkerClient {
 public:
  /// Starts the worker and asks for its GPU.
  explicit WorkerClient(Command command);

  [[nodiscard]] const DeviceReport& report() const { return report_; }

  /// Gives the worker the kernels of kernels/device/harness.cuh. Every fresh worker first proves itself with
  /// them.
  void start(Binary harness);

  /// Checks the candidate, then times it. Throws ChannelError only when `stop` is requested.
  TrialResult run(const TaskData& task, const VerifiedBinary& candidate, const Timing& timing,
                  std::chrono::duration<double> limit, const std::stop_token& stop = {});

 private:
  void connect();
  Message ask_during_set_up(const Message& request, std::string_view activity);
  Outcome<Message> ask(const Message& request, std::chrono::duration<double> limit,
                       const std::stop_token& stop);
  std::optional<Rejection> load(const TaskData& task, std::chrono::duration<double> limit,
                                const std::stop_token& stop);

  Command command_;
  std::unique_ptr<ChildProcess> worker_;
  DeviceReport report_;
  std::optional<Binary> harness_;
};

}  // namespace kernfit
