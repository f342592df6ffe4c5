#include "measure/net/remote_link.h"

#include "core/text.h"
#include "measure/net/wire.h"

namespace kernfit {
namespace {

using Cause = ChannelError::Cause;

constexpr int kBeatsInTimeout = 5;
/// The wait for a server's first message, in which ssh has to log in and start it.
constexpr Seconds kLeastTcpGreeting{5};
constexpr Seconds kLeastSshGreeting{30};
/// The server enforces each request's limit. A reply this much overdue means that it hangs, even if
/// heartbeats come.
constexpr Seconds kOverrun{60};
/// What a login script may print before the server starts.
constexpr std::size_t kLongestPreamble = std::size_t{64} << 10;

class RemoteLink final : public Link {
 public:
  RemoteLink(const RemoteAddress& address, const LinkOptions& options, const std::stop_token& stop)
      : timeout_(options.timeout),
        silence_(std::max(timeout_, address.uses_ssh ? kLeastSshGreeting : kLeastTcpGreeting)) {
    if (address.uses_ssh) {
      ssh_ = std::make_unique<ChildProcess>(ssh_command(address), ChildProcess::Wiring::Filter);
      return;
    }
    tcp_ = connect_tcp(address.place, Patience::lasting(silence_, stop));
    if (options.key) shake_hands(*options.key, stop);
  }

  Batch exchange(const Batch& requests, const std::stop_token& stop) override {
    Batch sent = requests;
    if (!has_answered_) sent.front().head.as_object()["beat_s"] = timeout_.count() / kBeatsInTimeout;
    wire_.send(std::move(sent));
    running_.clear();
    try {
      flush(stop);
      return await_replies(requests, stop);
    } catch (const ChannelError& error) {
      if (error.cause() == Cause::Malformed && !has_answered_) throw EnvironmentError(error.what());
      lose(error);
    }
  }

 private:
  [[nodiscard]] int socket() const { return ssh_ ? ssh_->socket() : tcp_.number(); }

  void shake_hands(const Key& key, const std::stop_token& stop) {
    wire_.secure(key, TlsSession::Role::Client);
    try {
      for (flush(stop); wire_.is_in_handshake(); flush(stop)) {
        const std::string bytes = read(stop);
        if (bytes.starts_with(kFrameMagic)) {
          throw EnvironmentError("the server has no key; start it with --key-file, or connect without one");
        }
        wire_.receive(bytes);
      }
    } catch (const ChannelError& error) {
      if (error.cause() != Cause::Malformed) lose(error);
      throw environment_error(
          "the key is wrong, or that is no kernfit-server ({}); copy the server's key file and name it with "
          "--key-file",
          error.what());
    }
  }

  void flush(const std::stop_token& stop) {
    // The limit is on silence, so a large frame on a slow link may take as long as it needs.
    const std::string output = wire_.take_output();
    for (std::string_view rest = output; !rest.empty();) {
      rest.remove_prefix(send_some(socket(), rest, Patience::lasting(silence_, stop)));
    }
  }

  std::string read(const std::stop_token& stop) {
    std::string bytes = receive_some(socket(), SIZE_MAX, Patience::lasting(silence_, stop));
    if (!ssh_) return bytes;
    remember_complaint();
    return preamble_ ? after_preamble(bytes) : bytes;
  }

  std::string after_preamble(const std::string& bytes) {
    std::string seen = preamble_.value_or("") + bytes;
    const std::size_t start = seen.find(kFrameMagic);
    if (start != std::string::npos) {
      preamble_.reset();
      return seen.substr(start);
    }
    if (seen.size() > kLongestPreamble) throw ChannelError(Cause::Malformed, "that is no kernfit-server");
    preamble_ = std::move(seen);
    return "";
  }

  void remember_complaint() {
    const std::string errors = ssh_->take_errors();
    if (!trim(errors).empty()) complaint_ = split(trim(errors), '\n').back();
  }

  Batch await_replies(const Batch& requests, const std::stop_token& stop) {
    Seconds allowed = kOverrun;
    for (const Message& request : requests) allowed += limit_of(request);
    Patience overall = Patience::lasting(allowed);
    Batch replies;
    while (Patience::Clock::now() < overall.deadline) {
      for (Message& message : wire_.receive(read(stop))) {
        if (message.has("beat")) {
          running_ = text_at(message.head, "beat");
          if (running_ == "queued") overall = Patience::lasting(allowed);
          continue;
        }
        // A server that has answered before says "goodbye" to an idle link, or to one too many.
        if (message.has("goodbye") && has_answered_) throw BoardLost(text_at(message.head, "error"));
        replies.push_back(std::move(message));
        if (replies.back().has("more")) continue;
        has_answered_ = true;
        silence_ = timeout_;
        return replies;
      }
    }
    throw BoardLost("the server did not end a request at its limit", when());
  }

  [[nodiscard]] BoardLost::When when() const {
    return running_ == "trial" ? BoardLost::When::LinkInTrial : BoardLost::When::Between;
  }

  [[noreturn]] void lose(const ChannelError& error) {
    if (error.cause() == Cause::Stopped) throw error;
    if (error.cause() == Cause::TimedOut)
      throw BoardLost(fmt::format("nothing was heard for {} s", silence_.count()), when());
    if (!ssh_) throw BoardLost(error.what(), when());
    remember_complaint();
    throw BoardLost(
        fmt::format("ssh ended{}{}{}", complaint_.empty() ? "" : ": ", complaint_,
                    has_answered_ ? ""
                                  : "; check that ssh logs in without a password, and finds "
                                    "kernfit-server on the board's PATH or at the address's path"),
        when());
  }

  Seconds timeout_;
  Seconds silence_;
  Descriptor tcp_;
  std::unique_ptr<ChildProcess> ssh_;
  Wire wire_;
  bool has_answered_ = false;
  /// What the last heartbeat said that the server is doing.
  std::string running_;
  /// What came through ssh so far, until the first frame begins.
  std::optional<std::string> preamble_ = "";
  /// The last line on ssh's standard error.
  std::string complaint_;
};

}  // namespace

Route remote_route(const RemoteAddress& address, const LinkOptions& options) {
  return {address.text, [address, options](const std::stop_token& stop) {
            return std::make_unique<RemoteLink>(address, options, stop);
          }};
}

}  // namespace kernfit
