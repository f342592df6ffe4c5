#include "cli/building.h"

#include <algorithm>

#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/terminal.h"
#include "core/text.h"
#include "measure/device/cuda_device.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"
#include "model/onnx/tensor_data.h"

namespace kernfit::cli {
namespace {

void print_notices(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) print_err("note: {}\n", notice);
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("+,-./:=_", std::string(1, static_cast<char>(letter)));
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string tune_command_for(const Arguments& arguments) {
  std::string command = "kernfit tune " + shell_word(arguments.positional().front());
  for (const Flag& flag : with_model_flags({log_flag()})) {
    for (const std::string& value : arguments.all(flag.name))
      command += fmt::format(" --{} {}", flag.name, shell_word(value));
  }
  return command;
}

lowering::Network workload_network(const Arguments& arguments, Tensors* for_run) {
  const OperationPtr operation = load_workload(arguments.positional().front(), model_options(arguments));
  std::vector<std::string> names;
  for (const Buffer& buffer : operation->program().plan.buffers) {
    if (buffer.role == BufferRole::Input) names.push_back(buffer.name);
  }
  Tensors given = read_inputs(arguments.all("input"), names, read_tensor_file);
  if (for_run != nullptr) std::swap(*for_run, given);
  return lowering::lower_operation(operation, given);
}

/// The tensors that `run` is given settle the sizes that the model leaves open.
void take_shapes(const Graph& graph, const Tensors& given, ModelOptions& options) {
  for (const DeclaredTensor& input : graph.inputs) {
    const bool open = !input.dims || std::ranges::any_of(*input.dims, [](const DeclaredTensor::Dim& dim) {
      return !dim.size;
    });
    if (open && given.contains(input.name))
      options.shapes.try_emplace(input.name, given.at(input.name).shape);
  }
}

Built build_from(lowering::Network network, const KernelSources& sources, const Arguments& arguments) {
  const std::optional<Seconds> time = arguments.duration("refine");
  if (!time) return assemble(std::move(network), sources);
  if (arguments.has("remote"))
    throw InputError("--refine runs the model on this machine's GPU, so it does not go with --remote");
  if (sources.measurement.mode != Mode::Measured)
    throw environment_error("--refine needs the GPU that the bundle is for: {}", sources.measurement.reason);
  try {
    return assemble_refined(std::move(network), sources,
                            *open_cuda_device(static_cast<int>(arguments.integer("device", 0).value_or(0))),
                            *time);
  } catch (const DeviceError& error) {
    throw environment_error("--refine: the model failed on the GPU: {}", error.what());
  }
}

}  // namespace

lowering::Network network_of(const Arguments& arguments, Tensors* for_run) {
  if (arguments.positional().size() != 1) throw InputError("name one ONNX file, or one workload");
  const std::string& work = arguments.positional().front();
  const WorkKind kind = kind_of_work(work);
  if (kind == WorkKind::BuiltinModel)
    throw InputError("a built-in model has no weights, so it can only be tuned; export the model to ONNX");
  if (kind == WorkKind::Workload) return workload_network(arguments, for_run);

  ModelOptions options = model_options(arguments);
  Graph graph = read_onnx(work, Weights::Keep);
  const auto names = mapped(graph.inputs, &DeclaredTensor::name);
  Tensors constants = read_inputs(arguments.all("input"), names, read_tensor_file);
  if (for_run != nullptr) {
    std::swap(*for_run, constants);
    for (const std::string& name : lowering::parameter_inputs(graph))
      constants.insert(for_run->extract(name));
    take_shapes(graph, *for_run, options);
  }
  std::vector<std::string> notices;
  try {
    lowering::bind_constants(graph, constants);
    lowering::Network network = lowering::lower_model(std::move(graph), options, notices);
    print_notices(notices);
    return network;
  } catch (const InputError& error) {
    print_notices(notices);
    throw input_error("{}: {}", work, error.what());
  }
}

Built build_network(lowering::Network network, const MeasurementContext& measurement,
                    const Arguments& arguments, bool allow_untuned) {
  std::optional<TuningLog> log;
  if (std::error_code ignored; std::filesystem::exists(log_path(arguments), ignored))
    log.emplace(log_path(arguments), LogAccess::Read);
  if (!log && arguments.has("log") && allow_untuned)
    print_notices({fmt::format("there is no log {}", log_path(arguments))});
  std::vector<std::string> notices;
  const KernelSources sources{measurement,
                              log ? &*log : nullptr,
                              allow_untuned,
                              tune_command_for(arguments),
                              !arguments.has("no-overlap"),
                              tuned_on_of(arguments),
                              [&](const std::string& line) { notices.push_back(line); }};
  Built built = build_from(std::move(network), sources, arguments);
  built.notices.insert(built.notices.begin(), notices.begin(), notices.end());
  print_notices(built.notices);
  return built;
}

}  // namespace kernfit::cli
