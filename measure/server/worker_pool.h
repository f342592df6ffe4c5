#pragma once

#include <thread>

#include "core/blocking_queue.h"
#include "measure/rpc/supervisor.h"

namespace kernfit {

/// One client's batch. The callbacks run on a thread of the worker pool.
struct ServerJob {
  Batch requests;
  /// Requested when the client has gone.
  std::stop_source cancel;
  /// Called with the type of a request that is about to run.
  std::function<void(const std::string&)> on_begin;
  std::function<void(Batch)> on_done;
};

/// Supervised helper processes that take clients' batches in the order of their arrival. A helper that has
/// had no work for half a minute is ended, so an idle server holds no GPU memory.
class WorkerPool {
 public:
  WorkerPool(const Command& command, std::int64_t helpers);

  void submit(ServerJob job) { jobs_.push(std::move(job)); }

 private:
  void work(const Command& command, const std::stop_token& stop);

  BlockingQueue<ServerJob> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace kernfit
