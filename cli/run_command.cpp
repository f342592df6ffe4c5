#include "cli/building.h"
#include "cli/command.h"
#include "cli/jit.h"
#include "cli/reference.h"
#include "cli/samples.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/errors.h"
#include "kernels/ops/workload_keys.h"
#include "measure/device/cuda_device.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {
namespace {

/// For the inputs whose shapes --batch or --shape choose.
void add_random_inputs(const Bundle& bundle, const ModelOptions& options, Tensors& inputs) {
  for (const auto& entry : options.shapes) {
    if (std::ranges::count(bundle.inputs, entry.first, &Bundle::Tensor::name) == 0)
      throw input_error("--shape: the bundle has no input '{}'", printable(entry.first));
  }
  if (options.least_batch || options.shapes != options.least_shapes)
    throw InputError("a run has one shape, and no range");
  for (Bundle::Tensor input : bundle.inputs) {
    const bool has_batch = options.batch && !input.sizes.empty() && !input.sizes.front().is_constant();
    if (options.shapes.contains(input.name)) input.shape = options.shapes.at(input.name);
    if (has_batch) input.shape.front() = options.batch.value_or(1);
    if (product(input.shape) > kMostElements)
      throw input_error("the input '{}' is too large", printable(input.name));
    if (has_batch || options.shapes.contains(input.name))
      inputs.try_emplace(input.name, random_tensor(input));
  }
}

Bundle bundle_of(const Arguments& arguments, Tensors& inputs) {
  const std::string& work = arguments.positional().front();
  const WorkKind kind = kind_of_work(work);
  const bool needs_building =
      kind == WorkKind::Workload || kind == WorkKind::BuiltinModel || kind == WorkKind::OnnxFile;
  if (!needs_building || is_bundle(work)) {
    Bundle bundle = read_bundle(work);
    const bool chooses_shapes = arguments.has("bench") && !bundle.has_one_shape();
    refuse_building_flags(arguments, {arguments.has("jit") ? "nvrtc" : "", chooses_shapes ? "batch" : "",
                                      chooses_shapes ? "shape" : ""});
    inputs = inputs_of(arguments.all("input"), input_names(bundle));
    if (chooses_shapes) add_random_inputs(bundle, model_options(arguments), inputs);
    return bundle;
  }
  return Building(arguments, sampled_options(arguments), &inputs).finish_here(arguments.has("emulate"));
}

ExitCode run(const Arguments& arguments) {
  if (arguments.positional().size() != 1) throw InputError("name one bundle, ONNX file or workload");
  if (arguments.has("emulate") && arguments.has("bench"))
    throw InputError("--bench needs a GPU: the emulator gives results, never times");
  if (arguments.has("emulate") && arguments.has("jit")) throw InputError("give --emulate or --jit, not both");
  Tensors inputs;
  Bundle bundle = bundle_of(arguments, inputs);
  const RunOptions options{arguments.text("output").value_or(""),
                           arguments.has("bench"),
                           arguments.has("json"),
                           arguments.has("emulate"),
                           static_cast<int>(arguments.integer("device", 0).value_or(0)),
                           arguments.all("input")};
  if (options.emulated) {
    const std::unique_ptr<Device> device = emulator_for(bundle);
    run_bundle(std::move(bundle), *device, std::move(inputs), options);
  } else if (arguments.has("jit")) {
    const std::unique_ptr<Device> device = open_cuda_device(options.device);
    run_bundle(with_jit(std::move(bundle), *device, arguments), *device, std::move(inputs), options);
  } else {
    run_on_gpu(std::move(bundle), std::move(inputs), options);
  }
  return kDone;
}

}  // namespace

Subcommand run_command() {
  std::vector<Flag> flags = local_building_flags();
  flags.insert(flags.begin(),
               {{"input", "NAME=FILE", "an input, as .npy, .npz or ONNX .pb; may be repeated", true},
                {"output", "DIR", "write the outputs there as 0.npy, 1.npy and so on"},
                {"bench", "", "time the model and each layer; an input that is not given is random"},
                {"emulate", "", "run the same kernels on the CPU; it needs a C++ compiler"},
                jit_flag(),
                {"device", "N", "which GPU to use (default 0)"}});
  return {"run", "BUNDLE|MODEL", "run a bundle, or build a model and run that", flags, run};
}

}  // namespace kernfit::cli
