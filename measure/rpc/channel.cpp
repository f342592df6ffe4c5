#include "measure/rpc/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <boost/endian/conversion.hpp>
#include <cstring>
#include <thread>

namespace kernfit {
namespace {

using Cause = ChannelError::Cause;

constexpr std::string_view kMagic = "KFIT";
constexpr std::size_t kHeaderBytes = 12;

bool may_retry() { return errno == EINTR || errno == EAGAIN; }

void send_all(int socket, std::string_view bytes, const Patience& patience) {
  while (!bytes.empty()) {
    patience.wait_for(socket, POLLOUT);
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && !may_retry()) throw ChannelError(Cause::Closed, std::strerror(errno));
    if (sent > 0) bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
}

std::string receive_exactly(int socket, std::size_t count, const Patience& patience) {
  // Memory grows with what arrives, not with what a header claims.
  constexpr std::size_t kChunk = std::size_t{1} << 20;
  std::string bytes;
  for (std::size_t have = 0; have < count;) {
    bytes.resize(std::min(count, have + kChunk));
    patience.wait_for(socket, POLLIN);
    const ssize_t got = recv(socket, bytes.data() + have, bytes.size() - have, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && !may_retry()))
      throw ChannelError(Cause::Closed, "the peer closed the connection");
    if (got > 0) have += static_cast<std::size_t>(got);
  }
  return bytes;
}

void require_within_limits(std::size_t head, std::size_t payload) {
  if (head > kMaxHeadBytes || payload > kMaxPayloadBytes) {
    throw ChannelError(Cause::Malformed, "a frame is over the limit of 64 MiB of JSON and 256 MiB of data");
  }
}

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

void send_message(int socket, const Message& message, const Patience& patience) {
  const std::string head = json_text(message.head);
  require_within_limits(head.size(), message.bytes.size());
  std::string frame(kMagic);
  frame.resize(kHeaderBytes);
  auto* lengths = reinterpret_cast<unsigned char*>(frame.data() + kMagic.size());
  boost::endian::store_little_u32(lengths, static_cast<std::uint32_t>(head.size()));
  boost::endian::store_little_u32(lengths + 4, static_cast<std::uint32_t>(message.bytes.size()));
  send_all(socket, frame + head + message.bytes, patience);
}

Message receive_message(int socket, const Patience& patience) {
  const std::string header = receive_exactly(socket, kHeaderBytes, patience);
  if (!header.starts_with(kMagic))
    throw ChannelError(Cause::Malformed, "the peer does not speak kernfit's protocol");
  const auto* lengths = reinterpret_cast<const unsigned char*>(header.data() + kMagic.size());
  const std::size_t head_bytes = boost::endian::load_little_u32(lengths);
  const std::size_t payload_bytes = boost::endian::load_little_u32(lengths + 4);
  require_within_limits(head_bytes, payload_bytes);

  const std::string head = receive_exactly(socket, head_bytes, patience);
  Message message;
  try {
    message.head = parse_json(head).as_object();
  } catch (const std::exception&) {
    throw ChannelError(Cause::Malformed, "a frame's head is no JSON object");
  }
  message.bytes = receive_exactly(socket, payload_bytes, patience);
  return message;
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
