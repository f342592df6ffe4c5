#include "cli/building.h"
#include "cli/command.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/errors.h"
#include "core/target_catalog.h"
#include "measure/emulate/emulated_device.h"
#include "model/onnx/tensor_data.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {
namespace {

/// It has every instruction that the routines use.
constexpr const char* kEmulatedTarget = "sm_86";

std::vector<Flag> building_flags() {
  return with_model_flags({{"target", "NAME", "the board to build a model for; by default the local GPU"},
                           log_flag(),
                           tuned_on_flag(),
                           nvrtc_flag()});
}

Bundle bundle_of(const Arguments& arguments, Tensors& inputs) {
  const std::string& work = arguments.positional().front();
  const WorkKind kind = kind_of_work(work);
  const bool needs_building =
      kind == WorkKind::Workload || kind == WorkKind::BuiltinModel || kind == WorkKind::OnnxFile;
  if (!needs_building || is_bundle(work)) {
    Bundle bundle = read_bundle(work);
    for (const Flag& flag : building_flags()) {
      if (arguments.has(flag.name))
        throw input_error("--{} is for a model; a bundle is built already", flag.name);
    }
    inputs = read_inputs(arguments.all("input"), input_names(bundle), read_tensor_file);
    return bundle;
  }
  lowering::Network network = network_of(arguments, &inputs);
  const std::string emulated = arguments.text("target").value_or(kEmulatedTarget);
  const MeasurementContext measurement = arguments.has("emulate")
                                             ? MeasurementContext{.target = find_target(emulated)}
                                             : open_measurement(measurement_options(arguments));
  return build_network(std::move(network), measurement, arguments, true).bundle;
}

ExitCode run(const Arguments& arguments) {
  if (arguments.positional().size() != 1) throw InputError("name one bundle, ONNX file or workload");
  if (arguments.has("emulate") && arguments.has("bench"))
    throw InputError("--bench needs a GPU: the emulator gives results, never times");
  Tensors inputs;
  Bundle bundle = bundle_of(arguments, inputs);
  const RunOptions options{arguments.text("output").value_or(""),
                           arguments.has("bench"),
                           arguments.has("json"),
                           arguments.has("emulate"),
                           static_cast<int>(arguments.integer("device", 0).value_or(0)),
                           arguments.all("input")};
  if (options.emulated) {
    EmulatedDevice device(Target{.name = bundle.target, .arch = bundle.arch, .memory_mib = INT32_MAX});
    run_bundle(std::move(bundle), device, std::move(inputs), options);
  } else {
    run_on_gpu(std::move(bundle), std::move(inputs), options);
  }
  return kDone;
}

}  // namespace

Subcommand run_command() {
  std::vector<Flag> flags = building_flags();
  flags.insert(flags.begin(),
               {{"input", "NAME=FILE", "an input, as .npy or ONNX .pb; may be repeated", true},
                {"output", "DIR", "write the outputs there as 0.npy, 1.npy and so on"},
                {"bench", "", "time the model and each layer; an input that is not given is random"},
                {"emulate", "", "run the same kernels on the CPU; it needs a C++ compiler"},
                {"device", "N", "which GPU to use (default 0)"}});
  return {"run", "BUNDLE|MODEL", "run a bundle, or build a model and run that", flags, run};
}

}  // namespace kernfit::cli
