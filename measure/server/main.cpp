#include <fmt/format.h>

#include <fstream>

#include "core/board_flags.h"
#include "core/hash.h"
#include "core/terminal.h"
#include "measure/compile/compiler.h"
#include "measure/device/cuda_device.h"
#include "measure/rpc/helpers.h"
#include "measure/server/server.h"
#include "measure/server/worker.h"

namespace kernfit {
namespace {

Key load_key(const std::string& path) {
  if (create_key_file(path))
    print_err("Created the key file {}. Copy it to each client, and keep it secret.\n", path);
  if (const std::string warning = key_file_warning(path); !warning.empty())
    print_err("warning: {}\n", warning);
  return read_key_file(path);
}

/// A server behind ssh ends with its link, so only a new boot id shows that the board went down.
std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? unique_token() : id;
}

void run(std::span<char*> words) {
  ServerOptions options{
      .services = {.worker = worker_helper(), .toolchains = {compiler_helper()}, .version = KERNFIT_VERSION}};
  std::string listen = fmt::format("127.0.0.1:{}", kDefaultPort);
  std::string key_file;
  bool stdio = false;
  bool json = false;
  auto idle_seconds = static_cast<std::int64_t>(options.idle_limit.count());
  CLI::App app("Measures kernels on this machine's GPUs, for 'kernfit tune --remote'.", "kernfit-server");
  app.add_option("--listen", listen, "where to listen; beyond loopback, only with a key")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--key-file", key_file, "the key that clients must have; it is created if it does not exist")
      ->type_name("FILE");
  app.add_flag("--stdio", stdio, "serve one client on standard input and output, as --remote ssh:// asks");
  app.add_option("--device", options.services.gpus, "offer only this GPU; may be repeated (default: all)")
      ->transform(whole_number("--device", 0, 1023));
  app.add_option("--nvrtc", options.services.toolchains.only,
                 "the NVRTC for clients that have none for this board: a release, a library or its folder");
  app.add_option("--idle-timeout", idle_seconds, "drop a client that sends nothing for this many seconds")
      ->transform(whole_number("--idle-timeout", 1, INT32_MAX))
      ->capture_default_str();
  app.add_flag("--json", json, "print the address as JSON");
  if (!parse_flags(app, words)) return;

  if (stdio && app.count("--listen") + app.count("--key-file") > 0)
    throw InputError("--stdio opens no port and needs no key, so it goes without --listen and --key-file");
  options.services.instance = stdio ? boot_id() : unique_token();
  options.idle_limit = Seconds(idle_seconds);
  if (!stdio) options.listen = parse_host_port(listen);
  if (app.count("--key-file") > 0) options.key = load_key(key_file);
  options.on_listening = [&](const HostPort& place) {
    const bool tls = options.key.has_value();
    if (!tls)
      print_err(
          "warning: there is no key, so every user of this machine can run code as you; --key-file limits "
          "that\n");
    print_out("{}\n", json ? json_text(JsonObject{{"address", to_string(place)}, {"tls", tls}})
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
  // The OpenSSL that is shipped with it would look for its settings at a path of the machine that built it.
  setenv("OPENSSL_CONF", "/dev/null", 0);
#endif
  try {
    // When memory runs out, the system should kill a helper, which is replaced, and nothing else.
    if (count == 3 && (words[1] == kCompilerWord || words[1] == kWorkerWord))
      std::ofstream("/proc/self/oom_score_adj") << 1000;
    if (count == 3 && words[1] == kCompilerWord) serve_nvrtc(words[2], FileAccess::Denied);
    if (count == 3 && words[1] == kWorkerWord)
      serve_worker([&] { return open_cuda_device(std::stoi(words[2])); });
    run({words, words + count});
    return 0;
  } catch (const std::exception& error) {
    print_err("kernfit-server: {}\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 3;
  }
}
