#include "cli/building.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/overwriting.h"
#include "cli/reference.h"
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
          {"branches", refinement.branches},
          {"prefetch_distance", refinement.hints.prefetch_distance},
          {"alternates", refinement.hints.alternates}};
}

void print_refinement(const Refinement& refinement) {
  print_out("Inside the model, {} of {} tried, and {} changed{}: from {} us to {} us, measured.\n",
            refinement.tried, counted(refinement.finalists, "other kernel"),
            counted(std::ssize(refinement.changes), "task"),
            refinement.branches ? "" : ", with the branches in a row", figure(refinement.before_us),
            figure(refinement.after_us));
}

ExitCode run(const Arguments& arguments) {
  require_replaceable(arguments.required("output"), kBundleFile);
  const MeasurementOptions options = measurement_options(arguments);
  Building building(arguments, sampled_options(arguments), nullptr);
  const JsonObject json = save_bundle(
      std::move(building).finish(open_measurement(options), arguments.has("allow-untuned")), arguments);
  if (arguments.has("json")) print_json(json);
  return kDone;
}

}  // namespace

JsonObject save_bundle(const Built& built, const Arguments& arguments) {
  const Bundle& bundle = built.bundle;
  const std::string path = arguments.required("output");
  write_bundle(path, bundle);
  const MemoryPlan& memory = built.memory;
  JsonArray untuned;
  std::int64_t tuned = 0;
  std::int64_t generated = 0;
  for (const Bundle* shape : bundle.all_shapes()) {
    for (const Bundle::Layer& layer : shape->layers) {
      if (!layer.tuned) untuned.push_back(JsonObject{{"name", layer.name}, {"workload", layer.workload}});
      if (layer.tuned) ++(layer.workload.empty() ? generated : tuned);
    }
  }
  if (arguments.has("json")) {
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
    return json;
  }
  const auto mib = [](std::int64_t bytes) { return figure(static_cast<double>(bytes) / (1 << 20)); };
  print_out("{} is for {}: {}, {} untuned, and {} between them.\n", path, bundle.target,
            counted(tuned, "tuned layer"), untuned.size(), counted(generated, "kernel"));
  print_out("On the GPU it takes {} MiB of weights, {} MiB of activations and {} MiB of workspace.\n",
            mib(bundle.weights.size), mib(memory.tensor_bytes),
            mib(memory.workspace_bytes + bundle.state_bytes));
  if (built.refinement) print_refinement(*built.refinement);
  return {};
}

std::vector<Flag> with_bundle_flags(std::vector<Flag> others) {
  others.insert(others.end(),
                {{"output,o", "BUNDLE", "the bundle to write"},
                 {"allow-untuned", "", "use a verified prediction for a layer that has no measured record"},
                 {"refine", "TIME",
                  "for up to this long, try each layer's runners-up inside the model, on the local GPU"},
                 {"no-overlap", "",
                  "turn off programmatic dependent launch: no kernel starts before its predecessors end"}});
  return others;
}

Subcommand build_command() {
  return {"build", "MODEL|WORKLOAD -o BUNDLE", "make a bundle that runs a model with its tuned kernels",
          with_model_flags(with_remote_flags(
              with_bundle_flags({{"target", "NAME", "the board; by default the local GPU or the remote"},
                                 log_flag(),
                                 tuned_on_flag(),
                                 constant_flag(),
                                 device_flag(),
                                 nvrtc_flag()}))),
          run};
}

}  // namespace kernfit::cli
