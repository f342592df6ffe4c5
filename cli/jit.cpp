#include "cli/jit.h"

#include <boost/algorithm/string/replace.hpp>

#include "cli/shared_flags.h"
#include "core/errors.h"
#include "core/terminal.h"
#include "core/text.h"
#include "measure/compile/compile_pool.h"

namespace kernfit::cli {
namespace {

Toolchain toolchain_for(const Bundle& bundle, const DeviceReport& gpu, const Arguments& arguments) {
  std::vector<Toolchain> found = find_toolchains(toolchain_search(arguments));
  // Unlike a cubin, PTX must not be of a later minor release than the driver either.
  std::erase_if(found, [&](const Toolchain& each) {
    return each.version > gpu.driver_version || !each.supports(bundle.arch);
  });
  if (found.empty()) {
    throw environment_error(
        "--jit needs an NVRTC that knows sm_{} and is no newer than the driver's CUDA {}; install one, or "
        "name it with --nvrtc",
        bundle.arch, cuda_version_text(gpu.driver_version));
  }
  return choose_toolchain(found, {.name = bundle.target, .arch = bundle.arch, .cuda = bundle.cuda});
}

/// The binaries that it gives hold PTX in the cubin's place.
CompilePool::Build ptx_build(const Toolchain& toolchain, std::int64_t arch) {
  return [=, compiler = std::shared_ptr<Compiler>()](const std::string& source,
                                                     const std::stop_token& stop) mutable -> Outcome<Binary> {
    if (!compiler) compiler = std::make_shared<Compiler>(toolchain, CompilePool::Options().limit);
    CompileJob job{.source = source, .options = generated_code_options(arch, source), .wants_ptx = true};
    boost::replace_first(job.options.front(), "=sm_", "=compute_");
    Outcome<CompilerOutput> compiled = compiler->compile(job, stop);
    if (auto* rejection = std::get_if<Rejection>(&compiled)) return std::move(*rejection);
    auto& output = std::get<CompilerOutput>(compiled);
    if (!output.compiled) return reject(Verdict::CompileError, output.log);
    return Binary{.cubin = std::move(output.ptx)};
  };
}

}  // namespace

Flag jit_flag() {
  return {"jit", "", "run an older board's kernels on this GPU, through PTX for that board"};
}

Bundle with_jit(Bundle bundle, Device& device, const Arguments& arguments) {
  const DeviceReport gpu = device.report();
  const std::int64_t arch = gpu.properties.at("arch");
  if (arch < bundle.arch) {
    throw environment_error("--jit runs older boards' kernels, and the bundle is for sm_{} while {} is sm_{}",
                            bundle.arch, gpu.name, arch);
  }
  CompilePool pool(ptx_build(toolchain_for(bundle, gpu, arguments), bundle.arch), available_cores());
  auto compiling = mapped(
      bundle.modules, [&](const Bundle::Module& module) { return pool.submit(bundle.source_of(module)); });
  const auto data = std::make_shared<std::string>(bundle.data);
  for (std::size_t i = 0; i < compiling.size(); ++i) {
    const Outcome<Binary> ptx = compiling[i].get();
    if (const auto* rejection = std::get_if<Rejection>(&ptx))
      throw environment_error("--jit: a kernel does not compile: {}", rejection->findings.front().message);
    try {
      const std::string cubin = device.assemble(std::get<Binary>(ptx).cubin);
      bundle.modules[i].cubin = {std::ssize(*data), std::ssize(cubin)};
      *data += cubin;
    } catch (const DeviceError& error) {
      throw environment_error("--jit: {} does not take the PTX for sm_{}: {}", gpu.name, bundle.arch,
                              error.what());
    }
  }
  print_err(
      "note: the kernels for {} run on {}, through PTX for sm_{}. Any times are this GPU's, not that "
      "board's\n",
      printable(bundle.target), gpu.name, bundle.arch);
  bundle.data = *data;
  bundle.owner = data;
  bundle.arch = arch;
  bundle.cuda = 0;
  bundle.device.clear();
  return bundle;
}

}  // namespace kernfit::cli
