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

using Deadline = std::optional<Patience::Clock::time_point>;

/// How to reach one GPU.
struct Route {
  /// For messages and the log.
  std::string name;
  std::function<std::unique_ptr<Link>(const std::stop_token&)> open;
  /// Which of a server's GPUs; its first if unset.
  std::optional<std::int64_t> gpu;
  /// After this, a GPU that another process holds is waited for only briefly.
  Deadline deadline;
};

/// The route to a child process that runs serve_worker.
Route local_route(Command command);

/// The tuner's end of the protocol. Members throw BoardLost for a transient failure, another EnvironmentError
/// for a broken set-up, and ChannelError when `stop` is requested.
class WorkerClient {
 public:
  /// Not connected yet.
  explicit WorkerClient(Route route) : route_(std::move(route)) {}
  /// Starts a local worker and asks for its GPU.
  explicit WorkerClient(Command command, Deadline deadline = {})
      : WorkerClient(local_route(std::move(command))) {
    route_.deadline = deadline;
    connect();
  }

  void connect(const std::stop_token& stop = {});
  void disconnect() { link_.reset(); }
  [[nodiscard]] bool is_connected() const { return link_ != nullptr; }

  [[nodiscard]] const Route& route() const { return route_; }
  [[nodiscard]] const DeviceReport& report() const { return report_; }
  /// Empty for a local worker.
  [[nodiscard]] const ServerReport& server() const { return server_; }

  /// Gives the worker the kernels of harness.cuh and control.cuh, which every new worker runs as a self-test.
  /// Returns the control kernel's time.
  double start(Binary harness, const std::stop_token& stop = {});

  /// Checks the candidate, then times it: one round trip, or two if the worker does not have the task yet.
  TrialResult run(const TaskData& task, const VerifiedBinary& candidate, const Timing& timing, Seconds limit,
                  const std::stop_token& stop = {});

  /// Sends any other request, and returns its reply.
  Message ask(const Message& request, const std::stop_token& stop);

 private:
  /// Tells the supervisor how long to wait for the GPU.
  void limit_wait(Message& request) const;
  Batch exchange(Batch requests, const std::stop_token& stop);
  [[nodiscard]] Message start_request() const;

  Route route_;
  std::unique_ptr<Link> link_;
  DeviceReport report_;
  ServerReport server_;
  std::vector<std::string> features_;
  Binary harness_;
  /// Precedes each task's id, so that a worker's other clients cannot mean the same task, and so that no task
  /// outlives a connection on which its spot check was cut short.
  std::string task_prefix_;
};

}  // namespace kernfit
