#include "measure/rpc/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

namespace kernfit {
namespace {

using Cause = ChannelError::Cause;

bool may_retry() { return errno == EINTR || errno == EAGAIN; }

void exit_with_parent() {
  std::thread([] {
    pollfd watched{STDIN_FILENO, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0) {
    }
    _exit(0);
  }).detach();
}

}  // namespace

Patience Patience::lasting(std::chrono::duration<double> limit, std::stop_token stop) {
  return {Clock::now() + std::chrono::duration_cast<Clock::duration>(limit), std::move(stop)};
}

void Patience::wait_for(int descriptor, short events) const {
  constexpr int kStopCheckMilliseconds = 20;
  const bool endless = deadline == Clock::time_point::max() && !stop.stop_possible();
  pollfd watched{descriptor, events, 0};
  while (poll(&watched, 1, endless ? -1 : kStopCheckMilliseconds) <= 0) {
    if (stop.stop_requested()) throw ChannelError(Cause::Stopped, "stopped");
    if (Clock::now() > deadline) throw ChannelError(Cause::TimedOut, "no answer in time");
  }
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::size_t send_some(int socket, std::string_view bytes, const Patience& patience) {
  while (true) {
    patience.wait_for(socket, POLLOUT);
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0) return static_cast<std::size_t>(sent);
    if (!may_retry()) throw ChannelError(Cause::Closed, "the peer closed the connection");
  }
}

std::string receive_some(int socket, std::size_t most, const Patience& patience) {
  std::array<char, std::size_t{64} << 10> block;
  while (true) {
    patience.wait_for(socket, POLLIN);
    const ssize_t got = recv(socket, block.data(), std::min(most, block.size()), MSG_DONTWAIT);
    if (got > 0) return {block.data(), static_cast<std::size_t>(got)};
    if (got == 0 || !may_retry()) throw ChannelError(Cause::Closed, "the peer closed the connection");
  }
}

void send_message(int socket, const Message& message, const Patience& patience) {
  const std::string frame = encode_frame(message);
  for (std::string_view rest = frame; !rest.empty();) rest.remove_prefix(send_some(socket, rest, patience));
}

Message receive_message(int socket, const Patience& patience) {
  FrameParser parser;
  while (true) {
    const std::string bytes = receive_some(socket, parser.wanted(), patience);
    std::string_view unread = bytes;
    if (std::optional<Message> message = parser.feed(unread)) return std::move(*message);
  }
}

void serve_parent(const std::function<Message(const Message&)>& answer) {
  exit_with_parent();
  try {
    while (true) {
      const Message request = receive_message(STDIN_FILENO, {});
      Message reply;
      try {
        reply = answer(request);
      } catch (const std::exception& error) {
        reply.head = JsonObject{{"error", error.what()}};
      }
      send_message(STDIN_FILENO, reply, {});
    }
  } catch (const ChannelError&) {
    // Destructors could wait on a GPU that no longer answers.
    _exit(0);
  }
}

}  // namespace kernfit
