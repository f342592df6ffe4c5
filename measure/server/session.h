#pragma once

#include "measure/net/wire.h"

namespace kernfit {

/// The server's side of one connection, as a function of the bytes that arrive. A peer gets nothing but a
/// refusal until it has shown the key, if there is one, and said `hello` in our protocol version.
class Session {
 public:
  explicit Session(const std::optional<Key>& key);

  /// A batch of requests, once its last has arrived. Bad input is refused, and all after it ignored.
  std::optional<Batch> receive(std::string_view bytes);
  /// The peer will send no more.
  void end_input();

  /// Sends a heartbeat. `doing` is "receiving", "queued", or the type of the request that is running.
  void beat(std::string_view doing);
  void answer(Batch replies);
  /// Tells the peer why, where it can be told, and ends the session.
  void refuse(const std::string& reason);
  std::string take_output() { return wire_.take_output(); }

  [[nodiscard]] bool is_greeted() const { return greeted_; }
  [[nodiscard]] bool is_busy() const { return busy_; }
  /// Part of a batch has arrived.
  [[nodiscard]] bool is_receiving() { return !batch_.empty() || !wire_.parser().is_between_frames(); }
  /// Empty while the session goes on.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

  /// The time between heartbeats, as the `hello` asked.
  [[nodiscard]] Seconds beat_interval() const { return beat_interval_; }
  [[nodiscard]] std::optional<std::int64_t> gpu() const { return gpu_; }

 private:
  void choose_transport(char first_byte);
  void greet(const Message& hello);
  void accept(Message request);

  const std::optional<Key>& key_;
  Wire wire_;
  std::size_t bytes_before_hello_ = 0;
  bool greeted_ = false;
  bool busy_ = false;
  Batch batch_;
  std::string refusal_;
  Seconds beat_interval_{1};
  std::optional<std::int64_t> gpu_;
};

}  // namespace kernfit
