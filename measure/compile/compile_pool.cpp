#include "measure/compile/compile_pool.h"

#include <fmt/format.h>
#include <sched.h>

#include "core/hash.h"
#include "measure/compile/cubin.h"

namespace kernfit {
namespace {

constexpr std::uintmax_t kCacheBytes = std::uintmax_t{1} << 30;

}  // namespace

std::vector<std::string> generated_code_options(std::int64_t arch) {
  return {fmt::format("--gpu-architecture=sm_{}", arch), "--std=c++14"};
}

int available_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

CompilePool::CompilePool(const Toolchain& toolchain, std::int64_t arch, const Options& options)
    : flags_(generated_code_options(arch)), cache_(options.cache) {
  // NVRTC does not tell its patch release, but its size does.
  std::error_code unknown;
  identity_ = fmt::format("{} {} {}", toolchain.name(), std::filesystem::file_size(toolchain.path, unknown),
                          fmt::join(flags_, " "));
  cache_.shrink_to(kCacheBytes);
  for (int i = 0; i < options.processes; ++i) {
    threads_.emplace_back([this, toolchain, limit = options.limit](const std::stop_token& stop) {
      Compiler compiler(toolchain, limit);
      while (auto job = jobs_.pop(stop)) (*job)(compiler, stop);
    });
  }
}

CompilePool::~CompilePool() {
  // All at once: each thread takes a moment to notice.
  for (std::jthread& thread : threads_) thread.request_stop();
}

void CompilePool::submit(std::string source, std::function<void(Result)> done) {
  jobs_.push(Job([this, source = std::move(source), done = std::move(done)](Compiler& compiler,
                                                                            const std::stop_token& stop) {
    std::packaged_task<Outcome<Binary>()> work([&] { return compile(compiler, source, stop); });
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
  jobs_.push([work = std::move(work)](Compiler& /*compiler*/, const std::stop_token& /*stop*/) { work(); });
}

Outcome<Binary> CompilePool::compile(Compiler& compiler, const std::string& source,
                                     const std::stop_token& stop) const {
  const std::string key = digest({identity_, source});
  std::optional<std::string> cubin = cache_.find(key);
  if (!cubin) {
    Outcome<CompilerOutput> compiled = compiler.compile({.source = source, .options = flags_}, stop);
    if (auto* rejection = std::get_if<Rejection>(&compiled)) return std::move(*rejection);
    auto& output = std::get<CompilerOutput>(compiled);
    if (!output.compiled) return reject(Verdict::CompileError, output.log);
    cubin = std::move(output.cubin);
    cache_.store(key, *cubin);
  }
  return Binary{source, *cubin, read_cubin(*cubin).kernels};
}

}  // namespace kernfit
