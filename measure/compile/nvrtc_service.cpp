#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "core/errors.h"
#include "core/files.h"
#include "core/ranges.h"
#include "core/shared_library.h"
#include "core/text.h"
#include "measure/compile/compiler.h"
#include "measure/rpc/channel.h"

namespace kernfit {
namespace {

using Handle = void*;
constexpr std::string_view kRealArch = "--gpu-architecture=sm_";
constexpr int kSuccess = 0;
constexpr int kInvalidOption = 5;
constexpr int kCompilationFailed = 6;

class Nvrtc {
 public:
  explicit Nvrtc(const std::string& path) : library_(path) {
    int major = 0;
    int minor = 0;
    call("nvrtcVersion", &major, &minor);
    version_ = 1000 * major + 10 * minor;
    // NVRTC opens its builtins by name, which fails for a copy that is not on the loader's path.
    const auto builtins =
        std::filesystem::path(path).replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
    if (std::filesystem::exists(builtins)) builtins_.emplace(builtins);
  }

  [[nodiscard]] Message describe() const {
    return {
        JsonObject{{"version", version_}, {"archs", to_json(archs())}, {"gives_only_ptx", gives_only_ptx()}}};
  }

  [[nodiscard]] Message compile(const Message& request) const {
    // From 12.9 on, NVRTC would otherwise start the driver in every process, for a cache of its own.
    std::vector<std::string> words;
    if (version_ >= 12090) words.emplace_back("--no-cache");
    for (const Json& option : request.head.at("options").as_array()) {
      std::string& word = words.emplace_back(option.as_string());
      if (gives_only_ptx() && word.starts_with(kRealArch))
        word = "--gpu-architecture=compute_" + word.substr(kRealArch.size());
    }
    const auto options = mapped(words, [](const std::string& word) { return word.c_str(); });

    Handle handle = nullptr;
    call("nvrtcCreateProgram", &handle, request.bytes.c_str(), request.head.at("name").as_string().c_str(), 0,
         nullptr, nullptr);
    const auto destroy = [this](Handle* program) { status_of("nvrtcDestroyProgram", program); };
    const std::unique_ptr<Handle, decltype(destroy)> owner(&handle, destroy);
    const std::string instance = text_at(request.head, "instantiate");
    if (!instance.empty()) call("nvrtcAddNameExpression", handle, instance.c_str());
    const int status =
        status_of("nvrtcCompileProgram", handle, static_cast<int>(options.size()), options.data());
    const std::string log = fetch_text(handle, "nvrtcGetProgramLog");
    if (status != kSuccess && status != kCompilationFailed && status != kInvalidOption)
      throw environment_error("NVRTC is broken: {}: {}; reinstall it, or choose another with --nvrtc",
                              error_name(status), log);
    const bool wants_ptx = request.head.at("wants_ptx").as_bool() || (gives_only_ptx() && status == kSuccess);
    const std::string ptx = wants_ptx ? fetch_text(handle, "nvrtcGetPTX") : "";
    return {JsonObject{{"compiled", status == kSuccess}, {"log", log}, {"ptx", ptx}},
            status == kSuccess && !gives_only_ptx() ? fetch(handle, "nvrtcGetCUBIN") : ""};
  }

  /// From here on, the process can open no file. No filter of the text could promise that: an include may be
  /// spelt with digraphs, macros and spliced lines.
  void give_up_files() {
    // NVRTC loads its builtins at the first compile, and release 10 by this name at every one.
    if (gives_only_ptx()) dlopen("libnvrtc-builtins.so", RTLD_NOW);
    (void)compile(compile_request(
        {"__global__ void k() {}", "k.cu", {fmt::format("{}{}", kRealArch, archs().back())}}, {}));
    // The one descriptor that this allows is the socket to the parent.
    const rlimit one{1, 1};
    if (setrlimit(RLIMIT_NOFILE, &one) != 0) throw EnvironmentError("cannot confine the compiler");
  }

 private:
  [[nodiscard]] bool gives_only_ptx() const { return library_.find<void()>("nvrtcGetCUBIN") == nullptr; }

  [[nodiscard]] std::vector<int> archs() const {
    if (library_.find<void()>("nvrtcGetNumSupportedArchs") == nullptr) {
      // Before 11.2, NVRTC cannot be asked. JetPack 4 has 10.0 or 10.2.
      std::vector<int> known = {50, 52, 53, 60, 61, 62, 70, 72, 75};
      if (version_ >= 11000) known.push_back(80);
      if (version_ >= 11010) known.push_back(86);
      return known;
    }
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    std::vector<int> known(static_cast<std::size_t>(count));
    call("nvrtcGetSupportedArchs", known.data());
    return known;
  }

  template <class... Arguments>
  int status_of(const std::string& name, Arguments... arguments) const {
    return library_.get<int(Arguments...)>(name.c_str())(arguments...);
  }

  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    const int status = status_of(name, arguments...);
    if (status != kSuccess) throw environment_error("{} failed: {}", name, error_name(status));
  }

  [[nodiscard]] std::string error_name(int status) const {
    return library_.get<const char*(int)>("nvrtcGetErrorString")(status);
  }

  std::string fetch(Handle program, const std::string& getter) const {
    std::size_t size = 0;
    call(getter + "Size", program, &size);
    std::string bytes(size, '\0');
    if (size > 0) call(getter, program, bytes.data());
    return bytes;
  }

  std::string fetch_text(Handle program, const std::string& getter) const {
    // A log has a NUL between the assembler's notes and its errors, as well as at its end.
    std::string text = fetch(program, getter);
    std::erase(text, '\0');
    return text;
  }

  SharedLibrary library_;
  std::optional<SharedLibrary> builtins_;
  int version_ = 0;
};

/// Other options name files, which NVRTC may look at without opening them.
void require_harmless_options(const Message& request) {
  for (const Json& option : request.head.at("options").as_array()) {
    const std::string_view word = option.as_string().subview();
    if (!word.starts_with("--gpu-architecture=") && !word.starts_with("--std="))
      throw environment_error("a server does not compile with '{}'", printable(word));
  }
}

/// NVRTC 10 opens its builtins as libnvrtc-builtins.so, which no preloaded copy answers to. The loader reads
/// its path only when a program starts, so this one starts again with the folder on it.
void restart_beside_old_nvrtc(const std::string& library) {
  std::error_code unknown;
  const std::filesystem::path real = std::filesystem::canonical(library, unknown);
  const std::string folder = real.parent_path();
  const std::string path = environment("LD_LIBRARY_PATH");
  if (!real.filename().string().starts_with("libnvrtc.so.10") || (path + ":").starts_with(folder + ":"))
    return;
  setenv("LD_LIBRARY_PATH", (path.empty() ? folder : folder + ":" + path).c_str(), 1);
  std::string words = read_file("/proc/self/cmdline", kMaxTextFileBytes);
  std::vector<char*> arguments;
  for (std::size_t at = 0; at < words.size(); at += std::strlen(&words[at]) + 1)
    arguments.push_back(&words[at]);
  arguments.push_back(nullptr);
  execv("/proc/self/exe", arguments.data());
}

}  // namespace

void serve_nvrtc(const std::string& library, FileAccess access) {
  restart_beside_old_nvrtc(library);
  // Compilers fill every core; the worker that times kernels must not wait behind them.
  setpriority(PRIO_PROCESS, 0, 10);
  std::optional<Nvrtc> nvrtc;
  std::once_flag confined;
  serve_parent([&](const Message& request) {
    if (!nvrtc) nvrtc.emplace(library);
    if (text_at(request.head, "type") == "describe") return nvrtc->describe();
    if (access == FileAccess::Denied) {
      require_harmless_options(request);
      std::call_once(confined, [&] { nvrtc->give_up_files(); });
    }
    return nvrtc->compile(request);
  });
}

}  // namespace kernfit
