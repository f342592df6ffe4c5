#include "cli/shared_flags.h"

#include <set>

#include "cli/pictures.h"
#include "cli/progress_display.h"
#include "cli/shape_flags.h"
#include "cli/work.h"
#include "core/files.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"
#include "measure/compile/compile_pool.h"
#include "tuner/log/context_choice.h"

namespace kernfit::cli {
namespace {

RemoteOptions remote_options(const Arguments& arguments) {
  RemoteOptions options{.gpu = arguments.integer("device", 0)};
  for (const std::string& address : arguments.all("remote"))
    options.addresses.push_back(parse_remote(address));
  if (options.addresses.empty() && arguments.has("key-file"))
    throw InputError("--key-file goes with --remote");
  options.link.timeout = arguments.duration("link-timeout").value_or(options.link.timeout);
  if (options.link.timeout < Seconds(0.1)) throw InputError("--link-timeout takes 100ms or more");
  options.patience = arguments.duration("board-timeout").value_or(options.patience);
  const std::string key_file = arguments.text("key-file").value_or(environment("KERNFIT_KEY_FILE"));
  if (options.addresses.empty() || (key_file.empty() && !arguments.has("key-file"))) return options;
  options.link.key = read_key_file(key_file);
  if (const std::string warning = key_file_warning(key_file); !warning.empty())
    print_line("warning: " + warning);
  return options;
}

std::set<std::string> imported_workloads(const std::string& log) {
  std::set<std::string> workloads;
  for (const Start& start : TuningLog(log, LogAccess::Read).starts()) workloads.insert(start.workload);
  if (workloads.empty())
    throw input_error("{} has no imported tasks; 'kernfit log import' takes them from an AutoTVM log", log);
  return workloads;
}

void add_layer_dtype(const std::string& text, ModelOptions& options) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos || trim(text.substr(0, equals)).empty())
    throw input_error("--layer-dtype takes PATTERN=TYPE, such as 'block.*/wo=f32', not '{}'",
                      printable(text));
  options.layer_dtypes.emplace_back(trim(text.substr(0, equals)), parse_dtype(text.substr(equals + 1)));
}

}  // namespace

std::vector<Flag> with_model_flags(std::vector<Flag> others) {
  const std::vector<Flag> of_pictures = picture_flags();
  others.insert(others.begin(), of_pictures.begin(), of_pictures.end());
  others.insert(
      others.begin(),
      {{"dtype", "TYPE", "f32, tf32, f16, bf16, int8 or fp8; by default the model's own type"},
       {"accumulate", "TYPE",
        "f16 lets f16 convolutions and matmuls sum in f16, which doubles some boards' rate (default f32)"},
       {"layer-dtype", "PATTERN=TYPE",
        "another type for the layers whose names have this text, with * for any; may be repeated", true},
       {"samples", "DIR",
        "real inputs, as .npz or .npy files or pictures; int8 and fp8 are calibrated on them, and layers "
        "that overflow f16 on them get a wider type"},
       {"save-qdq", "FILE",
        "also write the calibrated model as ONNX, with QuantizeLinear and DequantizeLinear nodes"},
       {"batch", "N", "the model's batch size, or a range such as 1..32"},
       {"shape", "INPUT=SHAPE",
        "a model input's shape, such as input=1x3x224x224, or ids=1..8x1..512 with ranges; may be repeated",
        true},
       {"also-shape", "INPUT=SHAPE", "one more shape in the same bundle; may be repeated", true},
       {"nms-boxes", "N", "the most boxes that reach the model's NMS, where that depends on the data"},
       {"nms-data", "clustered|sparse|FILE.npy", "the boxes that the model's NMS is tuned on"}});
  return others;
}

ModelOptions model_options(const Arguments& arguments) {
  ModelOptions options;
  read_shape_flags(arguments, options);
  if (const auto dtype = arguments.text("dtype")) options.dtype = parse_dtype(*dtype);
  const DType accumulator = parse_dtype(arguments.text("accumulate").value_or("f32"));
  options.accumulate_f16 = accumulator == DType::F16;
  if (!options.accumulate_f16 && accumulator != DType::F32) throw InputError("--accumulate is f32 or f16");
  const DType dtype = options.dtype.value_or(DType::F16);
  if (options.accumulate_f16 && dtype != DType::F16 && size_of(dtype) > 1 && !arguments.has("layer-dtype"))
    throw InputError("--accumulate f16 is for layers in f16; add --dtype f16");
  options.nms_boxes = arguments.integer("nms-boxes", 0);
  options.nms_data = arguments.text("nms-data").value_or("");
  for (const std::string& rule : arguments.all("layer-dtype")) add_layer_dtype(rule, options);
  return options;
}

TaskList work_of(const Arguments& arguments, const ModelOptions& options) {
  std::vector<std::string> items = arguments.positional();
  if (arguments.has("imported"))
    std::ranges::copy(imported_workloads(log_path(arguments)), std::back_inserter(items));
  if (items.empty()) {
    throw InputError(
        "name the work: an ONNX file, a T1 file, a TOML list, builtin:resnet18, or a workload such as "
        "conv2d:c=64,h=56,k=64,r=3,pad=1");
  }
  TaskList list = load_work(items, options, arguments.all("input"));
  for (const std::string& notice : list.notices()) print_err("note: {}\n", notice);
  return list;
}

std::string blockers_text(const TaskList& list) { return "\n  " + joined(list.blockers(), "\n  "); }

Flag constant_flag() {
  return {"input", "NAME=FILE", "make this input a constant, from .npy, .npz or ONNX .pb; may be repeated",
          true};
}

Flag log_flag() { return {"log", "FILE", "the tuning log (default kernfit.db)"}; }

std::string log_path(const Arguments& arguments) { return arguments.text("log").value_or("kernfit.db"); }

Flag tuned_on_flag() {
  return {"tuned-on", "TEXT",
          "only records whose device or toolchain has this text, such as 'power mode 1' or 'nvrtc 12.9'"};
}

std::optional<std::string> tuned_on_of(const Arguments& arguments) {
  if (!arguments.has("tuned-on")) return std::nullopt;
  std::string typed(trim(arguments.required("tuned-on")));
  std::set<std::string> known;
  for (const Record& winner : TuningLog(log_path(arguments), LogAccess::Read).all_winners({})) {
    if (contains(lower_case(tuned_on(winner.context)), lower_case(typed))) return typed;
    known.insert("\n  " + printable(tuned_on(winner.context)));
  }
  throw input_error("--tuned-on: no winner in {} is from '{}'{}{}", log_path(arguments), printable(typed),
                    known.empty() ? "" : "; it has:", joined(known, ""));
}

Flag nvrtc_flag() {
  return {"nvrtc", "WHICH",
          "the NVRTC to use: a release such as 12.9, a libnvrtc.so or its folder, or 'board' for the "
          "remotes' own; by default one is chosen for the target"};
}

ToolchainSearch toolchain_search(const Arguments& arguments) {
  return {compiler_helper(), arguments.text("nvrtc").value_or("")};
}

Flag compile_timeout_flag() { return {"compile-timeout", "TIME", "the limit on one compile (default 60s)"}; }

std::chrono::duration<double> compile_limit(const Arguments& arguments) {
  return arguments.duration("compile-timeout").value_or(CompilePool::Options().limit);
}

Flag device_flag() {
  return {"device", "N", "which GPU to use (default: 0 of this machine, or all of a remote)"};
}

Command worker_command(const Arguments& arguments) {
  Command command = worker_helper();
  command.push_back(std::to_string(arguments.integer("device", 0).value_or(0)));
  return command;
}

std::vector<Flag> with_remote_flags(std::vector<Flag> others) {
  others.insert(
      others.end(),
      {{"remote", "ADDRESS",
        "measure on a kernfit-server at HOST:PORT or ssh://USER@HOST[/PATH]; may be repeated", true},
       {"key-file", "FILE", "the servers' key (default: the file that KERNFIT_KEY_FILE names)"},
       {"link-timeout", "TIME", "the silence after which a board counts as lost (default 5s)"},
       {"board-timeout", "TIME", "how long to wait when every board is lost (default 90s)"}});
  return others;
}

MeasurementOptions measurement_options(const Arguments& arguments) {
  MeasurementOptions options{.worker = worker_command(arguments),
                             .toolchains = toolchain_search(arguments),
                             .remotes = remote_options(arguments),
                             .notify = [](const std::string& line) { print_line("note: " + line); }};
  if (const auto target = arguments.text("target")) options.target = find_target(*target);
  if (const auto jobs = arguments.integer("jobs", 1, 1024))
    options.compiling.processes = static_cast<int>(*jobs);
  options.compiling.limit = compile_limit(arguments);
  return options;
}

}  // namespace kernfit::cli
