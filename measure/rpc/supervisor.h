#pragma once

#include <memory>

#include "measure/rpc/child_process.h"
#include "measure/rpc/link.h"

namespace kernfit {

/// Keeps a helper process, and replaces it when it crashes, hangs or faults: a fault poisons a CUDA
/// context, and a running kernel cannot be cancelled. The tuner and the server both run their helpers this
/// way.
class Supervisor final : public Link {
 public:
  explicit Supervisor(Command command) : command_(std::move(command)) {}

  /// Starts the process if there is none. One that does not answer within the request's limit, or dies,
  /// gives a reply that loss_of reads.
  Message ask(const Message& request, const std::stop_token& stop);

  /// Once a reply has named the process's GPU, each batch first takes that GPU's lock.
  Batch exchange(const Batch& requests, const std::stop_token& stop) override {
    return exchange(requests, stop, [](const Message& /*request*/) {});
  }
  /// Also calls `on_begin` before each request.
  Batch exchange(const Batch& requests, const std::stop_token& stop,
                 const std::function<void(const Message&)>& on_begin);

  /// Ends the process, and so frees all that it holds.
  void release() { child_.reset(); }

 private:
  Message lose_child(const ChannelError& error, Seconds limit);

  Command command_;
  std::unique_ptr<ChildProcess> child_;
  std::string gpu_uuid_;
};

}  // namespace kernfit
