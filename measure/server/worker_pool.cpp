#include "measure/server/worker_pool.h"

namespace kernfit {
namespace {

constexpr std::chrono::seconds kRestAfter{30};

}  // namespace

WorkerPool::WorkerPool(const Command& command, std::int64_t helpers) {
  for (std::int64_t i = 0; i < helpers; ++i)
    threads_.emplace_back([this, command](const std::stop_token& stop) { work(command, stop); });
}

void WorkerPool::work(const Command& command, const std::stop_token& stop) {
  Supervisor helper(command);
  while (!stop.stop_requested()) {
    std::optional<ServerJob> job = jobs_.pop_within(kRestAfter, stop);
    if (!job) helper.release();
    if (!job || job->cancel.stop_requested()) continue;
    const std::stop_callback cancel_on_exit(stop, [cancel = job->cancel] { cancel.request_stop(); });
    const std::stop_token cancelled = job->cancel.get_token();
    Batch replies;
    try {
      replies = helper.exchange(job->requests, cancelled,
                                [&](const Message& request) { job->on_begin(type_of(request)); });
    } catch (const std::exception& error) {
      replies = {error_reply(error.what())};
    }
    if (!cancelled.stop_requested()) job->on_done(std::move(replies));
  }
}

}  // namespace kernfit
