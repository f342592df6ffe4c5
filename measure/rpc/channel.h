#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string>
#include <utility>

#include "measure/rpc/frame.h"

namespace kernfit {

using Seconds = std::chrono::duration<double>;

/// How long to wait for a peer.
struct Patience {
  using Clock = std::chrono::steady_clock;

  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token stop;

  static Patience lasting(std::chrono::duration<double> limit, std::stop_token stop = {});
  /// Waits until the descriptor has one of the poll `events`. Throws ChannelError at the deadline or a stop.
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

// These throw ChannelError. The descriptor is a stream socket.

/// Sends at least one byte, and returns how many.
std::size_t send_some(int socket, std::string_view bytes, const Patience& patience);
/// Returns from 1 to `most` bytes.
std::string receive_some(int socket, std::size_t most, const Patience& patience);
void send_message(int socket, const Message& message, const Patience& patience);
Message receive_message(int socket, const Patience& patience);

/// The main loop of a helper process, whose standard input is a socket to its parent. The process ends when
/// the parent goes away, even while `answer` is stuck. An exception is sent back as {"error": message}.
void serve_parent(const std::function<Message(const Message&)>& answer);

}  // namespace kernfit
