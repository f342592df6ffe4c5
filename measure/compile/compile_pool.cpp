#include "measure/compile/compile_pool.h"

#include <sched.h>

#include "core/hash.h"
#include "core/text.h"
#include "measure/compile/cubin.h"

namespace kernfit {
namespace {

CompilePool::Build cached_build(const Toolchain& toolchain, std::int64_t arch,
                                const CompilePool::Options& options) {
  // NVRTC does not tell its patch release, but its size does.
  std::error_code unknown;
  const std::uintmax_t size = std::filesystem::file_size(toolchain.path, unknown);
  const CubinCache cache(options.cache);
  // A full cache takes a good part of a second, which the first trials need not wait for.
  std::future<void> shrinking = std::async(std::launch::async, &CubinCache::shrink_to, cache, cache_limit());
  return [=, awaited_at_the_end = shrinking.share(), compiler = std::shared_ptr<Compiler>()](
             const std::string& source, const std::stop_token& stop) mutable -> Outcome<Binary> {
    const std::vector<std::string> flags = generated_code_options(arch, source);
    const std::string key =
        digest({fmt::format("{} {} {}", toolchain.name(), size, fmt::join(flags, " ")), source});
    std::optional<std::string> cubin = cache.find(key);
    if (!cubin) {
      if (!compiler) compiler = std::make_shared<Compiler>(toolchain, options.limit);
      Outcome<CompilerOutput> compiled = compiler->compile({.source = source, .options = flags}, stop);
      if (auto* rejection = std::get_if<Rejection>(&compiled)) return std::move(*rejection);
      auto& output = std::get<CompilerOutput>(compiled);
      if (!output.compiled) return reject(Verdict::CompileError, output.log);
      cubin = std::move(output.cubin);
      cache.store(key, *cubin);
    }
    return Binary{source, *cubin, read_cubin(*cubin).kernels};
  };
}

}  // namespace

std::vector<std::string> generated_code_options(std::int64_t arch, std::string_view source) {
  const std::string plain = fmt::format("sm_{}", arch);
  // The emitter names the target of a source whose instructions need a specific one.
  std::string_view target = between(source, "// Compile with -arch=", "\n");
  // Sources that the first release stored name none. Those of them with a tensor map are for sm_90a.
  if (target.empty() && contains(source, "__grid_constant__ kf::TensorMap")) target = "sm_90a";
  return {fmt::format("--gpu-architecture={}", target.starts_with(plain) ? target : plain), "--std=c++14"};
}

int available_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

CompilePool::CompilePool(const Toolchain& toolchain, std::int64_t arch, const Options& options)
    : CompilePool(cached_build(toolchain, arch, options), options.processes) {}

CompilePool::CompilePool(const Build& build, int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this, own = Build(build)](const std::stop_token& stop) mutable {
      while (auto job = jobs_.pop(stop)) (*job)(own, stop);
    });
  }
}

CompilePool::~CompilePool() {
  // All at once: each thread takes a moment to notice.
  for (std::jthread& thread : threads_) thread.request_stop();
}

void CompilePool::submit(std::string source, std::function<void(Result)> done) {
  jobs_.push(
      Job([source = std::move(source), done = std::move(done)](Build& build, const std::stop_token& stop) {
        std::packaged_task<Outcome<Binary>()> work([&] { return build(source, stop); });
        work();
        if (!stop.stop_requested()) done(work.get_future());
      }));
}

CompilePool::Result CompilePool::submit(std::string source) {
  auto work = std::make_shared<std::packaged_task<Outcome<Binary>(Result)>>(
      [](Result result) { return result.get(); });
  Result future = work->get_future();
  submit(std::move(source), [work](Result result) { (*work)(std::move(result)); });
  return future;
}

void CompilePool::run(std::function<void()> work) {
  jobs_.push([work = std::move(work)](Build& /*build*/, const std::stop_token& /*stop*/) { work(); });
}

}  // namespace kernfit
