#include "cli/building.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/overwriting.h"
#include "cli/shared_flags.h"
#include "core/terminal.h"

namespace kernfit::cli {
namespace {

Json refinement_json(const Refinement& refinement) {
  JsonArray changes;
  for (const auto& [workload, config] : refinement.changes)
    changes.push_back(JsonObject{{"workload", workload}, {"config", to_json(config)}});
  return {{"before_us", refinement.before_us},
          {"after_us", refinement.after_us},
          {"finalists", refinement.finalists},
          {"tried", refinement.tried},
          {"changes", changes},
          {"branches", refinement.branches}};
}

void print_refinement(const Refinement& refinement) {
  print_out("Inside the model, {} of {} tried, and {} changed{}: from {} us to {} us, measured.\n",
            refinement.tried, counted(refinement.finalists, "other finalist"),
            counted(std::ssize(refinement.changes), "task"),
            refinement.branches ? "" : ", with the branches in a row", figure(refinement.before_us),
            figure(refinement.after_us));
}

void report(const Built& built, const std::string& path, bool as_json) {
  const Bundle& bundle = built.bundle;
  const MemoryPlan& memory = built.memory;
  JsonArray untuned;
  std::int64_t tuned = 0;
  for (const Bundle::Layer& layer : bundle.layers) {
    if (!layer.tuned) untuned.push_back(JsonObject{{"name", layer.name}, {"workload", layer.workload}});
    if (layer.tuned && !layer.workload.empty()) ++tuned;
  }
  const std::int64_t generated = std::ssize(bundle.layers) - tuned - std::ssize(untuned);
  if (as_json) {
    JsonObject json{{"bundle", path},
                    {"target", bundle.target},
                    {"tuned_layers", tuned},
                    {"untuned", untuned},
                    {"generated_kernels", generated},
                    {"launches", bundle.steps.size()},
                    {"weight_bytes", bundle.weights.size},
                    {"activation_bytes", memory.tensor_bytes},
                    {"peak_live_bytes", memory.peak_live_bytes},
                    {"workspace_bytes", memory.workspace_bytes + bundle.state_bytes},
                    {"notices", to_json(built.notices)}};
    if (built.refinement) json["refined"] = refinement_json(*built.refinement);
    print_json(json);
    return;
  }
  const auto mib = [](std::int64_t bytes) { return figure(static_cast<double>(bytes) / (1 << 20)); };
  print_out("{} is for {}: {}, {} untuned, and {} between them.\n", path, bundle.target,
            counted(tuned, "tuned layer"), untuned.size(), counted(generated, "kernel"));
  print_out("On the GPU it takes {} MiB of weights, {} MiB of activations and {} MiB of workspace.\n",
            mib(bundle.weights.size), mib(memory.tensor_bytes),
            mib(memory.workspace_bytes + bundle.state_bytes));
  if (built.refinement) print_refinement(*built.refinement);
}

ExitCode run(const Arguments& arguments) {
  const std::string path = arguments.required("output");
  require_replaceable(path, {"a bundle", "KFBUNDLE"});

  const MeasurementOptions options = measurement_options(arguments);
  lowering::Network network = network_of(arguments, nullptr);
  const Built built =
      build_network(std::move(network), open_measurement(options), arguments, arguments.has("allow-untuned"));
  write_bundle(path, built.bundle);
  report(built, path, arguments.has("json"));
  return kDone;
}

}  // namespace

Subcommand build_command() {
  return {
      "build", "MODEL|WORKLOAD -o BUNDLE", "make a bundle that runs a model with its tuned kernels",
      with_model_flags(with_remote_flags(
          {{"output,o", "BUNDLE", "the file to write"},
           {"target", "NAME", "the board; by default the local GPU or the remote"},
           log_flag(),
           tuned_on_flag(),
           {"allow-untuned", "", "use a verified prediction for a layer that has no measured record"},
           {"refine", "TIME",
            "for up to this long, try each layer's other finalists inside the model, on the local GPU"},
           {"no-overlap", "",
            "turn off programmatic dependent launch: no kernel starts before its predecessors end"},
           {"input", "NAME=FILE", "make this input a constant, from .npy or ONNX .pb; may be repeated", true},
           device_flag(),
           nvrtc_flag()})),
      run};
}

}  // namespace kernfit::cli
