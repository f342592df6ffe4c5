#include "cli/reference.h"

#include <algorithm>
#include <cmath>

#include "cli/quantizing.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"
#include "measure/device/cuda_device.h"
#include "measure/emulate/emulated_device.h"
#include "runtime/run/printing.h"
#include "tuner/deploy/assemble.h"

namespace kernfit::cli {
namespace {

/// A quarter of f16's largest value, which leaves room for inputs beyond the samples.
constexpr double kLargestInHalf = 65504.0 / 4;

double largest_magnitude(const HostTensor& tensor) {
  double largest = 0;
  for (std::int64_t i = tensor.elements(); i-- > 0;) {
    if (const double value = tensor.at(i); !is_masking(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool has_half_layers(const lowering::Network& network, const std::string& name = "") {
  return std::ranges::any_of(network.jobs, [&](const lowering::Network::Job& job) {
    return job.operation && (name.empty() || job.name == name) &&
           contains(job.operation->workload(), "dtype=f16");
  });
}

/// By layer, the largest magnitude that it reads or writes for any sample.
std::map<std::string, double> ranges_of(Reference& reference, const Samples& samples) {
  std::map<std::string, double> ranges;
  const auto observe = [&](const Bundle::Layer& layer) {
    for (const Bundle::Operand& operand : layer.operands) {
      if (operand.dtype == DType::F32 && operand.name != "mask")
        ranges[layer.name] =
            std::max(ranges[layer.name], largest_magnitude(reference.session().read(operand)));
    }
  };
  for (const std::filesystem::path& file : samples.files()) {
    Tensors sample = samples.read(file);
    blaming(file.string(), [&] { reference.run(std::move(sample), observe); });
  }
  return ranges;
}

}  // namespace

std::unique_ptr<Device> local_gpu(const Arguments& arguments) {
  if (arguments.has("emulate")) return nullptr;
  try {
    return open_cuda_device(
        arguments.has("remote") ? 0 : static_cast<int>(arguments.integer("device", 0).value_or(0)));
  } catch (const EnvironmentError&) {
    if (arguments.has("device") && !arguments.has("remote")) throw;
    return nullptr;
  }
}

std::unique_ptr<Device> emulator_for(const Bundle& bundle) {
  return std::make_unique<EmulatedDevice>(
      Target{.name = bundle.target, .arch = bundle.arch, .memory_mib = INT32_MAX});
}

Reference::Reference(ModelSource& model, ModelOptions options, const Arguments& arguments)
    : model_(model),
      options_{.dtype = DType::F32,
               .nms_boxes = options.nms_boxes,
               .nms_data = std::move(options.nms_data),
               .forms = {.avoids_copies = false, .merges_siblings = false}},
      measurement_{.target = find_target(kEmulatedTarget)},
      device_(local_gpu(arguments)) {
  if (!device_) return;
  place_ = "on " + device_->report().name;
  MeasurementOptions local{.worker = worker_command(arguments), .toolchains = toolchain_search(arguments)};
  // The GPU's number and the compiler that the flags name are then the board's.
  if (arguments.has("remote")) {
    local.worker.back() = "0";
    local.toolchains.only.clear();
  }
  measurement_ = open_measurement(local);
}

std::vector<HostTensor> Reference::run(Tensors sample, const Session::Observer& observe) {
  const Tensors constants = model_.take_parameters(sample);
  std::string key;
  for (const auto& [name, tensor] : constants) key += tensor.type_text() + tensor.bytes;
  for (const auto& [name, tensor] : sample) {
    options_.shapes[name] = tensor.shape;
    key += fmt::format("[{}]", fmt::join(tensor.shape, ","));
  }
  if (!session_ || key != built_for_) {
    session_.reset();
    Bundle bundle =
        assemble(model_.lower(options_, constants), {.measurement = measurement_, .allow_untuned = true})
            .bundle;
    if (!device_) device_ = emulator_for(bundle);
    session_ = std::make_unique<Session>(std::move(bundle), *device_);
    built_for_ = key;
  }
  return session_->run_host(in_order(session_->bundle(), sample, false), observe);
}

ModelOptions sampled_options(const Arguments& arguments) {
  ModelOptions options = model_options(arguments);
  const std::vector<std::string>& work = arguments.positional();
  const bool calibrates =
      std::ranges::any_of(work, [&](const std::string& item) { return needs_calibration(item, options); });
  if (calibrates && !arguments.has("samples"))
    throw InputError(
        "int8 and fp8 need scales: give an ONNX model and real inputs with --samples DIR, or a model that is "
        "quantised already");
  if (!calibrates && arguments.has("save-qdq"))
    throw InputError(
        "--save-qdq goes with --dtype int8 or fp8 and --samples, for a model that is not quantised yet");
  if (!arguments.has("samples")) return options;
  if (work.size() != 1 || !is_model_file(work.front()))
    throw InputError("--samples goes with one ONNX model");
  ModelSource model(work.front());
  const Samples samples(arguments, model.inputs(), options.shapes);
  Tensors first = samples.read(samples.files().front());
  const Tensors constants = model.take_parameters(first);
  for (auto& [name, tensor] : first) {
    if (options.batch && !tensor.shape.empty()) tensor.shape.front() = *options.batch;
  }
  model.take_shapes(inputs_of(arguments.all("input"), model.input_names()), options);
  model.take_shapes(first, options);
  if (calibrates) {
    calibrate(arguments, samples, options, constants);
    return options;
  }
  ModelOptions plain = options;
  plain.forms = Forms::plain();
  const lowering::Network network = model.lower(plain, constants);
  if (!has_half_layers(network)) return options;

  Reference reference(model, options, arguments);
  print_err("note: running {} in f32 {}, to find the layers that overflow f16\n",
            counted(std::ssize(samples.files()), "sample"), reference.place());
  std::string listed;
  for (const auto& [layer, largest] : ranges_of(reference, samples)) {
    if (largest <= kLargestInHalf || !has_half_layers(network, layer)) continue;
    options.overflowing.insert(layer);
    listed += fmt::format("\n  {} reaches {:.0f}", layer, largest);
  }
  print_err("note: {}{}\n",
            listed.empty() ? "no layer overflows f16"
                           : "these layers overflow f16, or come within a factor of 4, and are kept in tf32:",
            listed);
  return options;
}

}  // namespace kernfit::cli
