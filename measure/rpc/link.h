#pragma once

#include "kernfit/errors.h"
#include "measure/rpc/channel.h"

namespace kernfit {

/// Requests that take one round trip and hold the GPU's lock once, or their replies.
using Batch = std::vector<Message>;

/// The way to a worker: a child process, a TCP connection or an ssh pipe.
class Link {
 public:
  virtual ~Link() = default;

  /// A reply to each request, up to the first that fails. Throws BoardLost, and ChannelError when `stop` is
  /// requested.
  virtual Batch exchange(const Batch& requests, const std::stop_token& stop) = 0;
};

/// A board or the way to it failed, and may well come back.
class BoardLost : public EnvironmentError {
 public:
  enum class When {
    /// No candidate was on the GPU.
    Between,
    /// While a candidate ran, the link went quiet or was cut. The board itself may be fine.
    LinkInTrial,
    /// While a candidate ran, something killed the worker.
    WorkerInTrial,
  };

  explicit BoardLost(const std::string& message, When when = When::Between)
      : EnvironmentError(message), when_(when) {}
  [[nodiscard]] When when() const { return when_; }

 private:
  When when_;
};

/// Why a helper process gave no reply.
struct Loss {
  enum class Kind {
    Crashed,
    /// By another program, such as the kernel's out-of-memory killer.
    Killed,
    TimedOut,
  };

  Kind kind = Kind::Crashed;
  /// Completes a sentence about the helper: "exited with code 1".
  std::string what;
};

std::string_view to_string(Loss::Kind kind);

Message reply_with(const Loss& loss);
Message reply_with(const Rejection& rejection);
Message error_reply(std::string_view error);
std::optional<Loss> loss_of(const Message& reply);
std::optional<Rejection> rejection_of(const Message& reply);
/// Throws an {"error": ...} reply as an EnvironmentError.
void throw_if_error(const Message& reply);

Message request_of(std::string_view type, Seconds limit);
/// Empty if the request has none.
std::string type_of(const Message& request);
Seconds limit_of(const Message& request);

Batch answer_in_turn(const Batch& requests, const std::function<Message(const Message&)>& answer);

}  // namespace kernfit
