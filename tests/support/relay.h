#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "measure/rpc/channel.h"

namespace kernfit::test {

/// The network between clients and one server, on loopback. It keeps its port while servers come and go.
class Relay {
 public:
  Relay();

  [[nodiscard]] std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  /// With 0, it hangs up on whoever calls.
  void lead_to(std::uint16_t server_port) { server_port_ = server_port; }

  // These concern the connections that are open now, and say whether there was one.
  bool cut();
  /// They swallow everything from now on, and tell the client nothing, like a pulled cable.
  bool stall();

  /// How often a client has spoken anew after hearing from the server.
  [[nodiscard]] std::int64_t round_trips() const { return round_trips_; }

 private:
  struct Connection {
    Descriptor client;
    Descriptor server;
    bool stalled = false;
    bool server_spoke_last = true;
  };

  void work(const std::stop_token& stop);
  void accept_one();
  /// False once the connection is over.
  bool forward(Connection& connection);

  Descriptor listener_;
  std::uint16_t port_ = 0;
  std::atomic<std::uint16_t> server_port_ = 0;
  std::atomic<std::int64_t> round_trips_ = 0;
  std::mutex mutex_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace kernfit::test
