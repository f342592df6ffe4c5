#include "cli/command.h"
#include "core/device_report.h"
#include "core/errors.h"
#include "core/host_tensor.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/run/printing.h"
#include "runtime/shapes.h"

namespace kernfit::cli {
namespace {

Json tensors_json(const std::vector<Bundle::Tensor>& tensors, const SizeRanges& ranges) {
  return array_of(tensors, [&](const Bundle::Tensor& tensor) {
    JsonObject json{
        {"name", tensor.name}, {"dtype", to_string(tensor.dtype)}, {"shape", to_json(tensor.shape)}};
    if (tensor.open_axis >= 0) json["open_axis"] = tensor.open_axis;
    if (tensor.sizes.empty()) return json;
    json["least_shape"] = to_json(least_shape(tensor, ranges));
    json["sizes"] = array_of(tensor.sizes, [&](const Extent& size) { return Json(size.text(ranges)); });
    return json;
  });
}

Json layer_json(const Bundle::Layer& layer) {
  JsonObject json{
      {"name", layer.name}, {"workload", layer.workload}, {"dtype", layer.dtype()}, {"tuned", layer.tuned}};
  if (!layer.kernels_for.empty()) json["kernels_for"] = to_json(layer.kernels_for);
  return json;
}

JsonObject shape_json(const Bundle& bundle) {
  const auto range_json = [](const SizeRange& range) {
    return JsonObject{{"name", range.name}, {"least", range.least}, {"most", range.most}};
  };
  return {{"inputs", tensors_json(bundle.inputs, bundle.ranges)},
          {"outputs", tensors_json(bundle.outputs, bundle.ranges)},
          {"ranges", array_of(bundle.ranges, range_json)},
          {"layers", array_of(bundle.layers, layer_json)},
          {"guards", to_json(bundle.guards)},
          {"launches", bundle.steps.size()}};
}

Json bundle_json(const Bundle& bundle) {
  JsonObject json = shape_json(bundle);
  json.insert({{"target", bundle.target},
               {"arch", bundle.arch},
               {"device", bundle.device},
               {"cuda", cuda_version_text(bundle.cuda)},
               {"format", bundle.version()},
               {"other_shapes", array_of(bundle.other_shapes, shape_json)},
               {"weight_bytes", bundle.weights.size},
               {"device_bytes", bundle.device_bytes()}});
  return json;
}

void print_shape(const Bundle& bundle) {
  Table layers({"layer", "type", "kernel"});
  for (const Bundle::Layer& layer : bundle.layers) {
    const std::string sizes =
        layer.kernels_for.empty() ? "" : " (for " + joined(layer.kernels_for, "; ") + ")";
    layers.add({printable(layer.name), printable(layer.dtype()),
                layer.workload.empty()
                    ? "generated"
                    : printable(layer.workload) + (layer.tuned ? "" : " (untuned)") + printable(sizes)});
  }
  layers.print();
  print_out("\n");
  const auto print_tensors = [&](std::string_view side, const std::vector<Bundle::Tensor>& tensors) {
    for (const Bundle::Tensor& tensor : tensors)
      print_out("{:8}{}: {} {}\n", side, printable(tensor.name), to_string(tensor.dtype),
                shape_text(tensor, bundle.ranges));
  };
  print_tensors("input", bundle.inputs);
  print_tensors("output", bundle.outputs);
  for (const auto& [name, least, most] : bundle.ranges)
    print_out("range   {}: {}..{}\n", printable(name), least, most);
  for (const std::string& guard : bundle.guards) print_out("guard   {}\n", printable(guard));
}

void print_bundle(const Bundle& bundle) {
  print_shape(bundle);
  for (const Bundle& other : bundle.other_shapes) {
    print_out("\nAnd for another shape:\n\n");
    print_shape(other);
  }
  const auto mib = [](std::int64_t bytes) { return figure(static_cast<double>(bytes) / (1 << 20)); };
  print_out("\nIt is for {} (sm_{}){}, in format {}, compiled with CUDA {}.\n", printable(bundle.target),
            bundle.arch, bundle.device.empty() ? "" : ", measured on " + printable(bundle.device),
            bundle.version(), cuda_version_text(bundle.cuda));
  print_out("A run launches {}. On the GPU it takes {} MiB, of which {} are weights.\n",
            counted(std::ssize(bundle.steps), "kernel"), mib(bundle.device_bytes()),
            mib(bundle.weights.size));
}

ExitCode run(const Arguments& arguments) {
  if (arguments.positional().size() != 1) throw InputError("name one bundle");
  const Bundle bundle = read_bundle(arguments.positional().front());
  arguments.has("json") ? print_json(bundle_json(bundle)) : print_bundle(bundle);
  return kDone;
}

}  // namespace

Subcommand inspect_command() {
  return {"inspect", "BUNDLE", "list a bundle's target, inputs, outputs, ranges, layers and memory", {}, run};
}

}  // namespace kernfit::cli
