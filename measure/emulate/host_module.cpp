#include <dlfcn.h>

#include "core/embedded.h"
#include "core/files.h"
#include "core/text.h"
#include "measure/emulate/host_execution.h"
#include "measure/rpc/child_process.h"

namespace kernfit {
EmbeddedFiles emulator_files();
}

namespace kernfit::emulate {
namespace {

/// A KERNFIT_EXPORT line for each `extern "C"` kernel.
std::string exports_of(std::string_view source) {
  constexpr std::string_view kKernel = "extern \"C\" __global__ void ";
  std::string exports;
  for (std::size_t at = source.find(kKernel); at != std::string_view::npos;
       at = source.find(kKernel, at + 1)) {
    std::string_view rest = source.substr(at + kKernel.size());
    const auto take = [&](std::string_view attribute, std::string_view otherwise) {
      if (!rest.starts_with(attribute)) return otherwise;
      const std::string_view values = between(rest, "(", ")");
      rest = trim(rest.substr(rest.find(')') + 1));
      return values;
    };
    take("__launch_bounds__", "");
    const std::string_view cluster = take("__cluster_dims__", "1, 1, 1");
    exports += fmt::format("KERNFIT_EXPORT({}, {})\n", rest.substr(0, rest.find('(')), cluster);
  }
  return exports;
}

class HostModule final : public Module {
 public:
  explicit HostModule(const std::filesystem::path& library)
      : handle_(dlopen(library.c_str(), RTLD_NOW), dlclose) {
    if (!handle_) throw EnvironmentError(dlerror());
  }

  void* kernel(const std::string& name, std::int64_t /*dynamic_shared*/) override {
    void* entry = dlsym(handle_.get(), ("kernfit_kernel_" + name).c_str());
    if (entry == nullptr) throw DeviceError(DeviceError::Cause::Fault, "there is no kernel named " + name);
    return entry;
  }

 private:
  std::unique_ptr<void, int (*)(void*)> handle_;
};

}  // namespace

std::unique_ptr<Module> compile_for_host(const std::string& source, std::int64_t arch) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "kernel.cpp";
  const std::filesystem::path library = folder.path() / "kernel.so";
  write_file(file, amalgamate(emulator_files(), {"measure/emulate/released_names.cuh"}) + source +
                       exports_of(source));

  const std::string named = environment("CXX");
  const auto words = split_words(named.empty() ? std::string_view("c++") : named);
  Command command(words.begin(), words.end());
  command.insert(command.end(), {"-std=c++14", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden",
                                 "-fno-strict-aliasing", "-ffp-contract=off",
                                 fmt::format("-D__CUDA_ARCH__={}0", arch), file, "-o", library});
  const ProgramResult result = run_program(command, Patience::lasting(std::chrono::minutes(5)));
  if (result.status != 0) throw EnvironmentError("the emulator cannot compile a kernel:\n" + result.output);
  return std::make_unique<HostModule>(library);
}

}  // namespace kernfit::emulate
