#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "measure/rpc/child_process.h"

namespace kernfit {

constexpr std::uint16_t kDefaultPort = 7461;

struct HostPort {
  /// A name, or an address without brackets.
  std::string host;
  std::optional<std::uint16_t> port;
};

/// `HOST`, `HOST:PORT` or `[IPv6]:PORT`. Throws InputError.
HostPort parse_host_port(std::string_view text);
std::string to_string(const HostPort& place);

/// What follows --remote.
struct RemoteAddress {
  /// For messages and the log.
  std::string text;
  HostPort place;
  bool uses_ssh = false;
  std::string user;
  /// The server's path on the board, where `~/` is the user's home.
  std::string program = "kernfit-server";
};

/// `HOST[:PORT]` or `ssh://[USER@]HOST[:PORT][/PATH]`. Throws InputError.
RemoteAddress parse_remote(std::string_view text);

/// Starts the server on the board. KERNFIT_SSH replaces the word `ssh`, and may add options.
Command ssh_command(const RemoteAddress& address);

}  // namespace kernfit
