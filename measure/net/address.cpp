#include "measure/net/address.h"

#include <algorithm>

#include "core/files.h"
#include "core/text.h"

namespace kernfit {
namespace {

constexpr std::size_t kLongestAddress = 1024;

[[noreturn]] void refuse(std::string_view text, std::string_view reason) {
  throw input_error("'{}' is no address: {}", printable(text), reason);
}

/// A name may not start with a dash, or ssh would take it for an option.
bool is_name(std::string_view text, std::string_view punctuation) {
  return !text.empty() && text.front() != '-' && std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           punctuation.find(letter) != std::string_view::npos;
  });
}

/// ssh hands its command to the board's shell, which may expand a leading ~.
std::string path_for_shell(const std::string& path) {
  return path.starts_with("~/") ? "~/" + shell_word(path.substr(2)) : shell_word(path);
}

}  // namespace

HostPort parse_host_port(std::string_view text) {
  text = trim(text);
  const bool bracketed = text.starts_with('[');
  const std::size_t end = bracketed ? text.find(']') : std::min(text.find(':'), text.size());
  if (end == std::string_view::npos) refuse(text, "its bracket is not closed");
  const std::string_view rest = text.substr(bracketed ? end + 1 : end);
  if (std::ranges::count(rest, ':') > 1) refuse(text, "an IPv6 address goes in brackets, as in [::1]:7461");

  HostPort place{std::string(bracketed ? text.substr(1, end - 1) : text.substr(0, end))};
  if (!is_name(place.host, bracketed ? ".-_:%" : ".-_"))
    refuse(text, "it must begin with a host's name or number");
  if (rest.empty()) return place;
  const auto port = rest.starts_with(':') ? parse_integer(rest.substr(1)) : std::nullopt;
  if (!port || *port < 0 || *port > UINT16_MAX) refuse(text, "a port is a number up to 65535");
  place.port = static_cast<std::uint16_t>(*port);
  return place;
}

std::string to_string(const HostPort& place) {
  const std::string host = contains(place.host, ":") ? "[" + place.host + "]" : place.host;
  return place.port ? fmt::format("{}:{}", host, *place.port) : host;
}

RemoteAddress parse_remote(std::string_view text) {
  text = trim(text);
  if (text.size() > kLongestAddress) refuse(text, "it is too long");
  RemoteAddress address{std::string(text)};
  const std::size_t mark = text.find("://");
  const std::string scheme = mark == std::string_view::npos ? "tcp" : lower_case(text.substr(0, mark));
  if (scheme != "tcp" && scheme != "ssh") refuse(text, "use HOST:PORT or ssh://USER@HOST");
  address.uses_ssh = scheme == "ssh";

  std::string_view rest = mark == std::string_view::npos ? text : text.substr(mark + 3);
  const std::string_view path = rest.substr(std::min(rest.find('/'), rest.size()));
  rest.remove_suffix(path.size());
  if (!address.uses_ssh && (path.size() > 1 || contains(rest, "@")))
    refuse(text, "a user or a path goes only with ssh://");
  if (path.size() > 1) address.program = path.substr(path.starts_with("/~/") ? 1 : 0);
  if (const std::size_t at = rest.rfind('@'); at != std::string_view::npos) {
    address.user = rest.substr(0, at);
    // Not quoted back: what follows a colon here is a password.
    if (!is_name(address.user, ".-_@"))
      throw InputError("an ssh:// address takes a plain user name and no password");
    rest.remove_prefix(at + 1);
  }
  address.place = parse_host_port(rest);
  if (address.place.port == 0) refuse(text, "a server is never on port 0");
  return address;
}

Command ssh_command(const RemoteAddress& address) {
  const std::string named = environment("KERNFIT_SSH");
  const std::vector<std::string_view> words =
      split_words(trim(named).empty() ? std::string_view("ssh") : named);
  Command command(words.begin(), words.end());
  // Nobody is there to type a password when a board comes back from a reboot.
  command.insert(command.end(), {"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"});
  if (address.place.port) command.insert(command.end(), {"-p", std::to_string(*address.place.port)});
  command.push_back(address.user.empty() ? address.place.host : address.user + "@" + address.place.host);
  command.push_back(path_for_shell(address.program) + " --stdio");
  return command;
}

}  // namespace kernfit
