#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "core/json.h"

namespace kernfit {

/// What travels in one frame: "KFIT", the two lengths as 32-bit little-endian numbers, a JSON object, raw
/// bytes.
struct Message {
  Json head;
  std::string bytes;
};

constexpr std::size_t kMaxHeadBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxPayloadBytes = std::size_t{256} << 20;

class ChannelError : public std::runtime_error {
 public:
  enum class Cause { Closed, TimedOut, Stopped, Malformed };

  ChannelError(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// How long to wait for a peer.
struct Patience {
  using Clock = std::chrono::steady_clock;

  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token stop;

  static Patience lasting(std::chrono::duration<double> limit, std::stop_token stop = {});
  /// Waits until the descriptor has one of the poll `events`. Throws ChannelError when patience runs out.
  void wait_for(int descriptor, short events) const;
};

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// Both throw ChannelError. The descriptor is a stream socket.
void send_message(int socket, const Message& message, const Patience& patience);
Message receive_message(int socket, const Patience& patience);

/// The main loop of a helper process, whose standard input is a socket to its parent. The process ends when
/// the parent goes away, even while `answer` is stuck. An exception is sent back as {"error": message}.
void serve_parent(const std::function<Message(const Message&)>& answer);

}  // namespace kernfit
