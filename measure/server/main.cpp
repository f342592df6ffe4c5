#include <fmt/format.h>
#include <getopt.h>
#include <unistd.h>

#include <fstream>

#include "core/files.h"
#include "core/text.h"
#include "measure/compile/nvrtc_service.h"
#include "measure/device/cuda_device.h"
#include "measure/rpc/helpers.h"
#include "measure/server/server.h"
#include "measure/server/worker.h"

namespace kernfit {
namespace {

constexpr std::string_view kHelp = R"(Usage: kernfit-server [flags]

To measure kernels on this machine's GPUs, for 'kernfit tune --remote'.

Flags:
  --listen HOST:PORT      where to listen (default 127.0.0.1:7461); beyond loopback, only with a key
  --key-file FILE         the key that clients must have; it is created if it does not exist
  --stdio                 serve one client on standard input and output, as --remote ssh:// asks
  --device N              offer only this GPU; may be repeated (default: all)
  --nvrtc WHICH           the NVRTC for clients that have none for this board: a release, a library or its folder
  --idle-timeout SECONDS  drop a client that sends nothing for this long (default 600)
  --json                  print the address as JSON
  --help, --version
)";

/// Each flag's values. Boost's parser would be one more library to build for a board.
std::multimap<std::string, std::string> parse_flags(int count, char** words) {
  static constexpr auto kFlags = std::to_array<option>({{"listen", required_argument},
                                                        {"key-file", required_argument},
                                                        {"stdio"},
                                                        {"device", required_argument},
                                                        {"nvrtc", required_argument},
                                                        {"idle-timeout", required_argument},
                                                        {"json"},
                                                        {"help"},
                                                        {"version"},
                                                        {}});
  std::multimap<std::string, std::string> flags;
  for (int index = 0, code = 0; (code = getopt_long(count, words, ":h", kFlags.data(), &index)) != -1;) {
    const std::string typed = printable(words[optind - 1]);
    if (code == '?') {
      std::vector<std::string> known;
      for (const option& flag : std::span(kFlags).first(kFlags.size() - 1))
        known.push_back(fmt::format("--{}", flag.name));
      throw InputError(
          fmt::format("unknown flag '{}'; {}", typed, suggest(typed.substr(0, typed.find('=')), known)));
    }
    if (code == ':') throw InputError(fmt::format("{} needs a value", typed));
    const std::string name = code == 'h' ? "help" : kFlags.at(static_cast<std::size_t>(index)).name;
    const std::string value = optarg != nullptr ? optarg : "";
    if (value.starts_with("--")) throw InputError(fmt::format("--{} needs a value", name));
    if (name != "device" && flags.contains(name)) throw InputError(fmt::format("--{} is given twice", name));
    flags.emplace(name, value);
  }
  if (optind < count) throw InputError(fmt::format("'{}' is not expected here", printable(words[optind])));
  return flags;
}

std::int64_t whole_number(const std::string& flag, const std::string& text, std::int64_t least,
                          std::int64_t most) {
  const std::optional<std::int64_t> number = parse_integer(text);
  if (number && *number >= least && *number <= most) return *number;
  throw InputError(
      fmt::format("--{} takes a whole number from {} to {}, not '{}'", flag, least, most, printable(text)));
}

Key load_key(const std::string& path) {
  if (create_key_file(path))
    fmt::print(stderr, "Created the key file {}. Copy it to each client, and keep it secret.\n", path);
  if (const std::string warning = key_file_warning(path); !warning.empty())
    fmt::print(stderr, "warning: {}\n", warning);
  return read_key_file(path);
}

/// A server behind ssh ends with its link, so only the system's own start tells that the board went down.
std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? unique_token() : id;
}

void run(const std::multimap<std::string, std::string>& flags) {
  if (flags.contains("help") || flags.contains("version")) {
    fmt::print("{}", flags.contains("help") ? kHelp : "kernfit-server " KERNFIT_VERSION "\n");
    return;
  }
  const bool stdio = flags.contains("stdio");
  if (stdio && (flags.contains("listen") || flags.contains("key-file")))
    throw InputError("--stdio opens no port and needs no key, so it goes without --listen and --key-file");

  ServerOptions options{.services = {.worker = worker_helper(),
                                     .toolchains = {compiler_helper()},
                                     .version = KERNFIT_VERSION,
                                     .instance = stdio ? boot_id() : unique_token()}};
  if (!stdio) options.listen = {"127.0.0.1", kDefaultPort};
  for (const auto& [name, value] : flags) {
    if (name == "device") options.services.gpus.push_back(whole_number(name, value, 0, 1023));
    if (name == "idle-timeout") options.idle_limit = Seconds(whole_number(name, value, 1, INT32_MAX));
    if (name == "listen") options.listen = parse_host_port(value);
    if (name == "nvrtc") options.services.toolchains.only = value;
  }
  if (const auto file = flags.find("key-file"); file != flags.end()) options.key = load_key(file->second);
  options.on_listening = [&](const HostPort& place) {
    const bool tls = options.key.has_value();
    fmt::print("{}\n", flags.contains("json")
                           ? json_text(JsonObject{{"address", to_string(place)}, {"tls", tls}})
                           : fmt::format("Listening on {}, {}.", to_string(place),
                                         tls ? "with TLS" : "for every user of this machine"));
    std::fflush(stdout);
  };
  serve(options);
}

}  // namespace
}  // namespace kernfit

int main(int count, char** words) {
  using namespace kernfit;
#ifdef KERNFIT_BOARD
  // The OpenSSL that comes along would look for its settings at a path of the machine that built it.
  setenv("OPENSSL_CONF", "/dev/null", 0);
#endif
  try {
    // When memory runs out, the system should kill a helper, which is replaced, and nothing else.
    if (count == 3 && (words[1] == kCompilerWord || words[1] == kWorkerWord))
      std::ofstream("/proc/self/oom_score_adj") << 1000;
    if (count == 3 && words[1] == kCompilerWord) serve_nvrtc(words[2]);
    if (count == 3 && words[1] == kWorkerWord)
      serve_worker([&] { return open_cuda_device(std::stoi(words[2])); });
    run(parse_flags(count, words));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernfit-server: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 3;
  }
}
