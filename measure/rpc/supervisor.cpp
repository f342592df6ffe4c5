#include "measure/rpc/supervisor.h"

#include <fmt/format.h>

#include <csignal>

#include "measure/rpc/gpu_turn.h"

namespace kernfit {
namespace {

bool spoils_the_process(const Message& reply) {
  // A driver that failed to start does not try again in the same process.
  if (reply.has("error")) return true;
  const std::optional<Rejection> rejection = rejection_of(reply);
  return rejection && rejection->verdict() == Verdict::DeviceFault;
}

}  // namespace

Message Supervisor::ask(const Message& request, const std::stop_token& stop) {
  // A process that died between requests is replaced without blaming a candidate.
  if (child_ && child_->has_hung_up()) release();
  // Answered here, so that starting a process never counts against a candidate's limit.
  if (!child_ && type_of(request) == "trial") return {JsonObject{{"needs_task", true}}};
  if (!child_) child_ = std::make_unique<ChildProcess>(command_);
  const Seconds limit = limit_of(request);
  try {
    Message reply = child_->exchange(request, Patience::lasting(limit, stop));
    if (spoils_the_process(reply)) release();
    return reply;
  } catch (const ChannelError& error) {
    return lose_child(error, limit);
  }
}

Message Supervisor::lose_child(const ChannelError& error, Seconds limit) {
  const std::unique_ptr<ChildProcess> lost = std::move(child_);
  switch (error.cause()) {
    case ChannelError::Cause::Stopped: throw error;
    case ChannelError::Cause::Malformed:
      return reply_with({Loss::Kind::Crashed, fmt::format("broke down: {}", error.what())});
    case ChannelError::Cause::TimedOut:
      return reply_with({Loss::Kind::TimedOut, fmt::format("gave no answer within {} s", limit.count())});
    case ChannelError::Cause::Closed: break;
  }
  const int status = lost->wait();
  const bool from_outside = status == kSignalStatus + SIGKILL || status == kSignalStatus + SIGTERM;
  return reply_with({from_outside ? Loss::Kind::Killed : Loss::Kind::Crashed, describe_exit(status)});
}

Batch Supervisor::exchange(const Batch& requests, const std::stop_token& stop,
                           const std::function<void(const Message&)>& on_begin) {
  const Message& first = requests.front();
  const Descriptor turn = take_turn(
      gpu_uuid_, first.has("wait_s") ? Seconds(number_at(first.head, "wait_s")) : Seconds::max(), stop);
  Batch replies = answer_in_turn(requests, [&](const Message& request) {
    on_begin(request);
    return ask(request, stop);
  });
  if (replies.back().has("device")) gpu_uuid_ = text_at(replies.back().head.at("device"), "uuid");
  return replies;
}

}  // namespace kernfit
