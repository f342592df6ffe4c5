#include "cli/command.h"
#include "core/device_report.h"
#include "core/errors.h"
#include "core/host_tensor.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/bundle.h"
#include "runtime/run/printing.h"

namespace kernfit::cli {
namespace {

Json tensor_json(const Bundle::Tensor& tensor) {
  JsonObject json{
      {"name", tensor.name}, {"dtype", to_string(tensor.dtype)}, {"shape", to_json(tensor.shape)}};
  if (tensor.open_axis >= 0) json["open_axis"] = tensor.open_axis;
  return json;
}

Json layer_json(const Bundle::Layer& layer) {
  return {
      {"name", layer.name}, {"workload", layer.workload}, {"dtype", layer.dtype()}, {"tuned", layer.tuned}};
}

Json bundle_json(const Bundle& bundle) {
  return {{"target", bundle.target},
          {"arch", bundle.arch},
          {"device", bundle.device},
          {"cuda", cuda_version_text(bundle.cuda)},
          {"format", bundle.version()},
          {"inputs", array_of(bundle.inputs, tensor_json)},
          {"outputs", array_of(bundle.outputs, tensor_json)},
          {"layers", array_of(bundle.layers, layer_json)},
          {"guards", to_json(bundle.guards)},
          {"launches", bundle.steps.size()},
          {"weight_bytes", bundle.weights.size},
          {"device_bytes", bundle.device_bytes()}};
}

/// Such as "f32 [0..100, 4]".
std::string type_text(const Bundle::Tensor& tensor) {
  auto sizes = mapped(tensor.shape, [](std::int64_t size) { return std::to_string(size); });
  if (tensor.open_axis >= 0) sizes[static_cast<std::size_t>(tensor.open_axis)].insert(0, "0..");
  return fmt::format("{} [{}]", to_string(tensor.dtype), fmt::join(sizes, ", "));
}

void print_bundle(const Bundle& bundle) {
  Table layers({"layer", "type", "kernel"});
  for (const Bundle::Layer& layer : bundle.layers) {
    layers.add({printable(layer.name), printable(layer.dtype()),
                layer.workload.empty() ? "generated"
                                       : printable(layer.workload) + (layer.tuned ? "" : " (untuned)")});
  }
  layers.print();
  print_out("\n");
  for (const Bundle::Tensor& input : bundle.inputs)
    print_out("input   {}: {}\n", printable(input.name), type_text(input));
  for (const Bundle::Tensor& output : bundle.outputs)
    print_out("output  {}: {}\n", printable(output.name), type_text(output));
  for (const std::string& guard : bundle.guards) print_out("guard   {}\n", printable(guard));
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
  return {"inspect", "BUNDLE", "list a bundle's target, inputs, outputs, layers and memory", {}, run};
}

}  // namespace kernfit::cli
