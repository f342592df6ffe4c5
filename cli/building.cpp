#include "cli/building.h"

#include <algorithm>

#include "cli/quantizing.h"
#include "cli/reference.h"
#include "cli/samples.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/ranges.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"
#include "kernels/ops/slices.h"
#include "measure/device/cuda_device.h"
#include "model/lowering/lower_model.h"

namespace kernfit::cli {
namespace {

void print_notices(const std::vector<std::string>& notices) {
  for (const std::string& notice : notices) print_err("note: {}\n", notice);
}

std::string tune_command_for(const Arguments& arguments) {
  std::string command = "kernfit tune " + shell_word(arguments.positional().front());
  for (const Flag& flag : with_model_flags({log_flag()})) {
    for (const std::string& value : arguments.all(flag.name))
      command += fmt::format(" --{} {}", flag.name, shell_word(value));
  }
  return command;
}

Built build_from(lowering::Network network, const KernelSources& sources, const Arguments& arguments) {
  const std::optional<Seconds> time = arguments.duration("refine");
  if (!time) return assemble(std::move(network), sources);
  if (!network.ranges.empty()) throw InputError(std::string(kRefinesNoRanges));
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

Building::Building(const Arguments& arguments, ModelOptions options, Tensors* for_run)
    : arguments_(arguments), options_(std::move(options)) {
  if (arguments.positional().size() != 1) throw InputError("name one ONNX file, or one workload");
  const std::string& work = arguments.positional().front();
  const WorkKind kind = kind_of_work(work);
  if (kind == WorkKind::BuiltinModel) throw InputError(std::string(kNoWeights));
  if (kind == WorkKind::Workload) {
    lower_workload(for_run);
    return;
  }
  ModelSource& model = model_.emplace(work);
  constants_ = inputs_of(arguments.all("input"), model.input_names());
  if (for_run != nullptr) {
    for_run->merge(constants_);
    constants_ = model.take_parameters(*for_run);
    if (options_.also_shapes.empty()) model.take_shapes(*for_run, options_);
  }
  network_ = model.lower(options_, constants_);
}

void Building::lower_workload(Tensors* for_run) {
  const OperationPtr operation = load_workload(arguments_.positional().front(), options_);
  std::vector<std::string> names;
  for (const Buffer& buffer : operation->program().plan.buffers) {
    if (buffer.role == BufferRole::Input && buffer.name != kSurroundings) names.push_back(buffer.name);
  }
  (for_run != nullptr ? *for_run : constants_) = inputs_of(arguments_.all("input"), names);
  network_ = lowering::lower_operation(operation, constants_);
}

void Building::take_fastest_cover(const KernelSources& sources) {
  if (!model_ || sources.log == nullptr) return;
  const Cover cover = model_->cover(options_, constants_, sources);
  if (!cover.notice.empty()) sources.notify(cover.notice);
  if (cover.options.qdq != options_.qdq) {
    save_qdq(arguments_, *cover.options.qdq);
  } else if (cover.options.forms == options_.forms && !cover.options.plain_attention_only) {
    return;
  }
  network_ = {};
  network_ = model_->lower(cover.options, constants_);
}

Built Building::finish(const MeasurementContext& measurement, bool allow_untuned) && {
  std::optional<TuningLog> log;
  if (std::error_code ignored; std::filesystem::exists(log_path(arguments_), ignored))
    log.emplace(log_path(arguments_), LogAccess::Read);
  if (!log && arguments_.has("log") && allow_untuned)
    print_notices({fmt::format("there is no log {}", log_path(arguments_))});
  std::vector<std::string> notices;
  KernelSources sources{measurement,
                        log ? &*log : nullptr,
                        allow_untuned,
                        tune_command_for(arguments_),
                        !arguments_.has("no-overlap"),
                        tuned_on_of(arguments_),
                        [&](const std::string& line) { notices.push_back(line); }};
  const auto layers = mapped(
      network_.jobs, [](const lowering::Network::Job& job) -> const Tunable* { return job.operation.get(); });
  if (model_ && fall_back_to_f16(layers, measurement.target, options_))
    network_ = model_->lower(options_, constants_);
  take_fastest_cover(sources);
  Built built = build_from(std::move(network_), sources, arguments_);
  const std::vector<ModelOptions> shapes = options_.for_each_shape();
  sources.earlier = &built;
  for (std::size_t i = 1; model_ && i < shapes.size(); ++i) {
    options_ = shapes[i];
    network_ = model_->lower(options_, constants_);
    take_fastest_cover(sources);
    add_shape(built, build_from(std::move(network_), sources, arguments_));
  }
  built.notices.insert(built.notices.begin(), notices.begin(), notices.end());
  print_notices(built.notices);
  return built;
}

Bundle Building::finish_here(bool is_emulated) && {
  const MeasurementContext measurement =
      is_emulated
          ? MeasurementContext{.target = find_target(arguments_.text("target").value_or(kEmulatedTarget))}
          : open_measurement(measurement_options(arguments_));
  return std::move(*this).finish(measurement, true).bundle;
}

std::vector<Flag> local_building_flags() {
  return with_model_flags({{"target", "NAME", "the board to build a model for; by default the local GPU"},
                           log_flag(),
                           tuned_on_flag(),
                           nvrtc_flag()});
}

void refuse_building_flags(const Arguments& arguments, std::initializer_list<std::string_view> allowed) {
  for (const Flag& flag : local_building_flags()) {
    if (arguments.has(flag.name) && std::ranges::find(allowed, flag.name) == allowed.end())
      throw input_error("--{} is for a model; a bundle is built already", flag.name);
  }
}

}  // namespace kernfit::cli
