#include "measure/server/session.h"

#include <algorithm>

#include "measure/rpc/messages.h"

namespace kernfit {
namespace {

constexpr FrameLimits kHelloLimits{.head = 4096, .payload = 0};
/// The limit on the TLS handshake and the `hello` together.
constexpr std::size_t kMostBytesBeforeHello = std::size_t{16} << 10;
constexpr std::size_t kLongestBatch = 4;
constexpr Seconds kShortestBeat{0.02};

}  // namespace

Session::Session(const std::optional<Key>& key) : key_(key) { wire_.parser().set_limits(kHelloLimits); }

std::optional<Batch> Session::receive(std::string_view bytes) {
  if (!refusal_.empty() || bytes.empty()) return std::nullopt;
  try {
    if (bytes_before_hello_ == 0) choose_transport(bytes.front());
    if (!greeted_) bytes_before_hello_ += bytes.size();
    // Parse up to the limit first, so that the peer hears of a malformed start rather than of the length.
    const bool too_long = bytes_before_hello_ > kMostBytesBeforeHello;
    std::vector<Message> requests = wire_.receive(too_long ? bytes.substr(0, kMostBytesBeforeHello) : bytes);
    if (too_long) throw EnvironmentError("more than 16 KiB came before the answer to hello");
    for (Message& request : requests) accept(std::move(request));
    if (busy_ && !batch_.empty()) return std::exchange(batch_, {});
  } catch (const ChannelError& error) {
    refuse(wire_.is_in_handshake() ? std::string("a wrong key, or no kernfit client: ") + error.what()
                                   : error.what());
  } catch (const EnvironmentError& error) {
    refuse(error.what());
  } catch (const std::exception&) {
    refuse("the hello is malformed");
  }
  return std::nullopt;
}

void Session::choose_transport(char first_byte) {
  const bool wants_tls = first_byte == TlsSession::kFirstByte;
  if (key_ && !wants_tls)
    throw EnvironmentError("this server needs its key; copy its key file and name it with --key-file");
  if (!key_ && wants_tls) throw EnvironmentError("this server has no key, and the client uses one");
  if (key_) wire_.secure(*key_, TlsSession::Role::Server);
}

void Session::greet(const Message& hello) {
  if (type_of(hello) != "hello") throw EnvironmentError("the first request must be hello");
  require_same_protocol(hello);
  if (hello.has("gpu")) gpu_ = integer_at(hello.head, "gpu");
  if (hello.has("beat_s"))
    beat_interval_ = std::clamp(Seconds(number_at(hello.head, "beat_s")), kShortestBeat, beat_interval_);
  wire_.parser().set_limits({});
  greeted_ = true;
}

void Session::accept(Message request) {
  if (!greeted_) greet(request);
  if (busy_) throw EnvironmentError("a request came before the last one was answered");
  if (batch_.size() == kLongestBatch) throw EnvironmentError("a batch has more than 4 requests");
  busy_ = !request.has("more");
  batch_.push_back(std::move(request));
}

void Session::end_input() {
  if (is_receiving()) refuse("the connection ended in the middle of a frame");
}

void Session::beat(std::string_view doing) {
  if (greeted_ && refusal_.empty()) wire_.send({{JsonObject{{"beat", doing}}}});
}

void Session::answer(Batch replies) {
  busy_ = false;
  if (refusal_.empty()) wire_.send(std::move(replies));
}

void Session::refuse(const std::string& reason) {
  if (!refusal_.empty()) return;
  refusal_ = reason;
  batch_.clear();
  // After an error, TLS carries nothing but the alert that it has queued.
  if (wire_.is_in_handshake()) return;
  wire_.send({{JsonObject{{"error", reason}, {"goodbye", true}, {"protocol", kProtocolVersion}}}});
}

}  // namespace kernfit
