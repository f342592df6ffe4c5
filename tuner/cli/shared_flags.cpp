#include "tuner/cli/shared_flags.h"

#include <fmt/format.h>

#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "kernfit/errors.h"
#include "measure/compile/compile_pool.h"
#include "tuner/tune/work.h"

namespace kernfit::cli {
namespace {

/// Unlike the program's path, this stays the same program if its file is replaced during a run.
constexpr const char* kSelf = "/proc/self/exe";

void add_shape(const std::string& text, ModelOptions& options) {
  const std::size_t equals = text.rfind('=');
  std::string sizes = lower_case(equals == std::string::npos ? "" : text.substr(equals + 1));
  std::ranges::replace(sizes, ',', 'x');
  Shape shape;
  for (const std::string_view size : split(sizes, 'x')) shape.push_back(parse_integer(size).value_or(0));
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 1 || size > INT32_MAX; })) {
    throw InputError(
        fmt::format("--shape takes INPUT=1x3x224x224, with sizes of 1 or more, not '{}'", printable(text)));
  }
  options.shapes[std::string(trim(text.substr(0, equals)))] = shape;
}

}  // namespace

std::vector<Flag> with_model_flags(std::vector<Flag> others) {
  others.insert(
      others.begin(),
      {{"dtype", "TYPE", "f32, tf32, f16 or bf16; by default the model's own type"},
       {"batch", "N", "the model's batch size"},
       {"shape", "INPUT=SHAPE", "a model input's shape, such as input=1x3x224x224; may be repeated", true}});
  return others;
}

TaskList work_of(const Arguments& arguments) {
  if (arguments.positional().empty()) {
    throw InputError(
        "name the work: an ONNX file, a TOML list, builtin:resnet18, or a workload such as "
        "conv2d:c=64,h=56,k=64,r=3,pad=1");
  }
  ModelOptions options{.batch = arguments.integer("batch", 1)};
  if (const auto dtype = arguments.text("dtype")) options.dtype = parse_dtype(*dtype);
  for (const std::string& shape : arguments.all("shape")) add_shape(shape, options);
  TaskList list = load_work(arguments.positional(), options);
  for (const std::string& notice : list.notices()) fmt::print(stderr, "note: {}\n", notice);
  return list;
}

Flag log_flag() { return {"log", "FILE", "the tuning log (default kernfit.db)"}; }

std::string log_path(const Arguments& arguments) { return arguments.text("log").value_or("kernfit.db"); }

Flag nvrtc_flag() {
  return {"nvrtc", "WHICH",
          "the NVRTC to use: a release such as 12.9, a libnvrtc.so or its folder; by default one is chosen "
          "for the target"};
}

ToolchainSearch toolchain_search(const Arguments& arguments) {
  return {{kSelf, std::string(kCompilerWord)}, arguments.text("nvrtc").value_or("")};
}

Flag compile_timeout_flag() { return {"compile-timeout", "TIME", "the limit on one compile (default 60s)"}; }

std::chrono::duration<double> compile_limit(const Arguments& arguments) {
  return arguments.duration("compile-timeout").value_or(CompilePool::Options().limit);
}

Flag device_flag() { return {"device", "N", "which local GPU to use (default 0)"}; }

Command worker_command(const Arguments& arguments) {
  const std::string other = environment("KERNFIT_WORKER");
  return {other.empty() ? kSelf : other, std::string(kWorkerWord),
          std::to_string(arguments.integer("device", 0).value_or(0))};
}

BenchOptions bench_options(const Arguments& arguments) {
  BenchOptions options{.worker = worker_command(arguments), .toolchains = toolchain_search(arguments)};
  if (const auto target = arguments.text("target")) options.target = find_target(*target);
  if (const auto jobs = arguments.integer("jobs", 1, 1024))
    options.compiling.processes = static_cast<int>(*jobs);
  options.compiling.limit = compile_limit(arguments);
  return options;
}

}  // namespace kernfit::cli
