// The event loop. It only moves bytes and keeps time, so it stays responsive whatever a GPU is doing.

#include "measure/server/server.h"

#include <fcntl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <future>
#include <list>

#include "core/errors.h"
#include "core/terminal.h"
#include "measure/net/remote_link.h"
#include "measure/server/session.h"

namespace kernfit {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Error = boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr std::int64_t kMostClients = 64;
/// Peers that have not said hello yet. One more drops the oldest, so they cannot keep a client out.
constexpr std::int64_t kMostStrangers = 64;
constexpr Seconds kHelloLimit{10};
/// For a peer that stops in the middle of a frame, or stops reading.
constexpr Seconds kStallLimit{60};
/// Closing with unread input would reset the connection, and the peer might never see why it was refused.
constexpr Seconds kLinger{1};
constexpr int kMostComplaintsAMinute = 30;

class Connection;

struct Server {
  explicit Server(const ServerOptions& given) : options(given), services(given.services) {}

  /// Logs a refusal, within a limit so that no peer can fill the disk.
  void complain(std::string_view peer, std::string_view reason) {
    if (Clock::now() - complaining_since > std::chrono::minutes(1)) {
      complaining_since = Clock::now();
      complaints = 0;
    }
    if (++complaints <= kMostComplaintsAMinute) print_err("kernfit-server: refused {}: {}\n", peer, reason);
  }

  const ServerOptions& options;
  // The services' threads post to the loop, so they end first.
  asio::io_context loop{1};
  Services services;
  /// The oldest first.
  std::list<std::shared_ptr<Connection>> connections;
  Clock::time_point complaining_since;
  int complaints = 0;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Server& server, int input, int output, std::string peer)
      : server_(server), peer_(std::move(peer)), input_(server.loop, input), output_(server.loop, output) {}

  void open() {
    server_.connections.push_back(shared_from_this());
    read();
    tick();
  }

  void close() {
    if (!input_.is_open()) return;
    cancel_.request_stop();
    Error ignored;
    std::ignore = input_.close(ignored);
    std::ignore = output_.close(ignored);
    timer_.cancel();
    if (!server_.options.listen) server_.loop.stop();
    server_.connections.remove(shared_from_this());
  }

  [[nodiscard]] bool is_client() const { return session_.is_greeted() && !refused_; }

 private:
  /// A handler that keeps the connection alive, and does nothing once it is closed.
  template <class... Arguments>
  auto handler(void (Connection::*member)(Arguments...)) {
    return [self = shared_from_this(), member](Arguments... arguments) {
      try {
        if (self->input_.is_open()) ((*self).*member)(std::move(arguments)...);
      } catch (const std::exception& error) {
        self->server_.complain(self->peer_, error.what());
        self->close();
      }
    };
  }

  void read() { input_.async_read_some(asio::buffer(block_), handler(&Connection::on_read)); }

  void on_read(const Error& error, std::size_t count) {
    if (error) {
      input_ended_ = true;
      session_.end_input();
      flush();
      return;
    }
    last_heard_ = Clock::now();
    const bool was_client = is_client();
    std::optional<Batch> requests = session_.receive({block_.data(), count});
    if (!was_client && is_client()) admit();
    if (requests && session_.refusal().empty()) submit(std::move(*requests));
    read();
    flush();
  }

  void admit() {
    if (std::ranges::count_if(server_.connections, &Connection::is_client) > kMostClients)
      session_.refuse(fmt::format("the server has {} clients already", kMostClients));
  }

  void submit(Batch requests) {
    doing_ = "queued";
    asio::io_context& loop = server_.loop;
    const auto on_begin = [&loop, tell = handler(&Connection::on_begin)](const std::string& type) {
      // The client must know that its candidate is running before that can take the board down.
      const auto told = std::make_shared<std::promise<void>>();
      const std::future<void> sent = told->get_future();
      asio::post(loop, [tell, type, told] {
        tell(type);
        told->set_value();
      });
      sent.wait_for(kLinger);
    };
    const auto on_done = [&loop, tell = handler(&Connection::on_done)](Batch replies) {
      asio::post(loop, [tell, replies = std::move(replies)]() mutable { tell(std::move(replies)); });
    };
    try {
      server_.services.submit(session_.gpu(), {std::move(requests), cancel_, on_begin, on_done});
    } catch (const EnvironmentError& error) {
      session_.answer({error_reply(error.what())});
    }
  }

  void on_begin(const std::string& type) {
    doing_ = type;
    session_.beat(doing_);
    flush();
  }

  void on_done(Batch replies) {
    last_heard_ = Clock::now();
    session_.answer(std::move(replies));
    flush();
  }

  void flush() {
    if (!refused_ && !session_.refusal().empty()) {
      refused_ = Clock::now();
      cancel_.request_stop();
      server_.complain(peer_, session_.refusal());
    }
    if (!unsent_.empty()) return;
    sending_ = session_.take_output();
    unsent_ = sending_;
    if (!unsent_.empty()) {
      write();
    } else if (input_ended_) {
      close();
    } else if (refused_) {
      shutdown(output_.native_handle(), SHUT_WR);
    }
  }

  void write() {
    last_written_ = Clock::now();
    output_.async_write_some(asio::buffer(unsent_), handler(&Connection::on_written));
  }

  void on_written(const Error& error, std::size_t count) {
    unsent_.remove_prefix(count);
    if (error) {
      close();
    } else {
      unsent_.empty() ? flush() : write();
    }
  }

  void tick() {
    timer_.expires_after(std::chrono::duration_cast<Clock::duration>(session_.beat_interval()));
    timer_.async_wait(handler(&Connection::on_tick));
  }

  void on_tick(const Error& error) {
    if (error) return;
    const Clock::time_point now = Clock::now();
    if ((refused_ && now - *refused_ > kLinger) || (!unsent_.empty() && now - last_written_ > kStallLimit)) {
      close();
      return;
    }
    const Seconds quiet_limit = session_.is_receiving() ? kStallLimit : server_.options.idle_limit;
    if (!session_.is_greeted() && now - opened_ > kHelloLimit) {
      session_.refuse(fmt::format("no hello came within {} s", kHelloLimit.count()));
    } else if (!session_.is_busy() && now - last_heard_ > quiet_limit) {
      session_.refuse(fmt::format("the connection was idle for {} s", quiet_limit.count()));
    } else if (unsent_.empty() && (session_.is_busy() || session_.is_receiving())) {
      session_.beat(session_.is_busy() ? doing_ : "receiving");
    }
    tick();
    flush();
  }

  Server& server_;
  std::string peer_;
  asio::posix::stream_descriptor input_;
  asio::posix::stream_descriptor output_;
  asio::steady_timer timer_{server_.loop};
  Session session_{server_.options.key};
  std::stop_source cancel_;
  std::array<char, std::size_t{32} << 10> block_{};
  std::string sending_;
  std::string_view unsent_;
  std::string doing_;
  bool input_ended_ = false;
  Clock::time_point opened_ = Clock::now();
  Clock::time_point last_heard_ = opened_;
  Clock::time_point last_written_ = opened_;
  std::optional<Clock::time_point> refused_;
};

int duplicate(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }

HostPort place_of(const Tcp::endpoint& endpoint) { return {endpoint.address().to_string(), endpoint.port()}; }

class Listener {
 public:
  Listener(Server& server, const HostPort& place)
      : server_(server), acceptor_(server.loop), pause_(server.loop) {
    try {
      const std::string port = std::to_string(place.port.value_or(kDefaultPort));
      const Tcp::endpoint endpoint = *Tcp::resolver(server.loop).resolve(place.host, port).begin();
      if (!endpoint.address().is_loopback() && !server.options.key)
        throw input_error(
            "the server runs code that it is sent, so it listens on {} only with a key; add --key-file FILE, "
            "which is created if it does not exist",
            place.host);
      acceptor_ = Tcp::acceptor(server.loop, endpoint);
      acceptor_.non_blocking(true);
    } catch (const boost::system::system_error& error) {
      throw environment_error("cannot listen on {}: {}", to_string(place), error.code().message());
    }
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    wait();
    server.options.on_listening(place_of(acceptor_.local_endpoint()));
  }

 private:
  void wait() {
    acceptor_.async_wait(Tcp::acceptor::wait_read, [this](const Error& /*error*/) { accept_all(); });
  }

  void accept_all() {
    // Asio's own accept would let a worker that starts at this moment inherit the socket and hold it open.
    Tcp::endpoint peer;
    auto size = static_cast<socklen_t>(peer.capacity());
    const int socket = accept4(acceptor_.native_handle(), peer.data(), &size, SOCK_CLOEXEC);
    const int output = socket < 0 ? -1 : duplicate(socket);
    if (output >= 0) {
      tune_socket(socket);
      make_room();
      std::make_shared<Connection>(server_, socket, output, to_string(place_of(peer)))->open();
      asio::post(server_.loop, [this] { accept_all(); });
    } else if (errno == EAGAIN) {
      wait();
    } else {
      // Most likely out of descriptors, so try again later.
      const Descriptor dropped(socket);
      pause_.expires_after(std::chrono::milliseconds(100));
      pause_.async_wait([this](const Error& /*error*/) { accept_all(); });
    }
  }

  void make_room() {
    const auto is_stranger = [](const std::shared_ptr<Connection>& connection) {
      return !connection->is_client();
    };
    if (std::ranges::count_if(server_.connections, is_stranger) < kMostStrangers) return;
    const std::shared_ptr<Connection> oldest = *std::ranges::find_if(server_.connections, is_stranger);
    oldest->close();
  }

  Server& server_;
  Tcp::acceptor acceptor_;
  asio::steady_timer pause_;
};

}  // namespace

void serve(const ServerOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  Server server(options);
  asio::signal_set signals(server.loop, SIGINT, SIGTERM);
  signals.async_wait([&](const Error& /*error*/, int /*signal*/) { server.loop.stop(); });
  std::optional<Listener> listener;
  if (options.listen) {
    listener.emplace(server, *options.listen);
  } else {
    std::make_shared<Connection>(server, duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO), "the client")
        ->open();
  }
  server.loop.run();
}

}  // namespace kernfit
