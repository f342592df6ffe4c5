#include "runtime/run/run_bundle.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/files.h"
#include "core/npy.h"
#include "core/terminal.h"
#include "core/text.h"
#include "measure/device/cuda_device.h"
#include "runtime/profile.h"
#include "runtime/run/printing.h"

namespace kernfit::cli {
namespace {

/// Whether a real element of any tensor has the property.
bool has_any(const std::vector<HostTensor>& tensors, bool (*property)(double)) {
  for (const HostTensor& tensor : tensors) {
    for (std::int64_t i = is_integer(tensor.dtype) ? 0 : tensor.elements(); i-- > 0;) {
      if (property(tensor.at(i))) return true;
    }
  }
  return false;
}

void warn_of_nan(const std::vector<HostTensor>& inputs, const std::vector<HostTensor>& outputs) {
  if (has_any(outputs, [](double value) -> bool { return std::isnan(value); }) &&
      !has_any(inputs, [](double value) { return !std::isfinite(value); })) {
    print_err(
        "warning: the inputs are finite, but an output has NaN; 'kernfit check' names the layer, and "
        "--samples keeps layers that overflow f16 in a wider type\n");
  }
}

void add_benchmark(Session& session, Device& device, JsonObject& json, bool print) {
  const auto [layer_times, latency_us, alone_us] = profile_of(session, device);
  Table table({">us", "layer", "workload"});
  JsonArray layers;
  for (std::size_t i = 0; const double time : layer_times) {
    const Bundle::Layer& layer = session.bundle().layers[i++];
    table.add({fmt::format("{:.1f}", time), layer.name, layer.workload + (layer.tuned ? "" : " (untuned)")});
    layers.push_back(JsonObject{
        {"name", layer.name}, {"workload", layer.workload}, {"tuned", layer.tuned}, {"time_us", time}});
  }
  json.insert({{"latency_us", latency_us}, {"layers", layers}});
  if (!print) return;
  table.print();
  print_out("\nLatency: {} us on {}, measured over runs back to back.\n", figure(latency_us),
            device.report().name);
}

std::filesystem::path output_path(const std::filesystem::path& folder, std::size_t number) {
  return folder / fmt::format("{}.npy", number);
}

void require_replaceable(const std::filesystem::path& output, const std::vector<std::string>& inputs) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(output, unknown) || std::filesystem::is_empty(output)) return;
  if (!file_starts_with(output, "\x93NUMPY"))
    throw input_error("--output: {} exists and is no .npy file, so it is left as it is", output.string());
  for (const std::string& flag : inputs) {
    // The path is all of the flag, or what follows one of its equals signs.
    for (std::size_t start = 0; start < flag.size();
         start = std::min(flag.find('=', start), flag.size()) + 1) {
      if (std::filesystem::equivalent(output, flag.substr(start), unknown))
        throw input_error("--output would overwrite the input {}; choose another folder", output.string());
    }
  }
}

std::string save(const std::filesystem::path& folder, std::size_t number, const HostTensor& tensor) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw input_error("--output: cannot make the folder {}: {}", folder.string(), error.message());
  const std::filesystem::path path = output_path(folder, number);
  write_npy(path, tensor);
  return path;
}

}  // namespace

std::vector<std::string> input_names(const Bundle& bundle) {
  return mapped(bundle.inputs, &Bundle::Tensor::name);
}

std::vector<HostTensor> in_order(const Bundle& bundle, const Tensors& given, bool make_up) {
  std::vector<std::int64_t> sizes = most_of(bundle.ranges);
  for (const Bundle::Tensor& input : bundle.inputs) {
    for (std::size_t axis = 0; given.contains(input.name) && axis < input.sizes.size(); ++axis) {
      const std::vector<std::int64_t>& shape = given.at(input.name).shape;
      if (const auto range = input.sizes[axis].as_size(); range && axis < shape.size())
        sizes[*range] = std::min(sizes[*range], shape[axis]);
    }
  }
  return mapped(bundle.inputs, [&](Bundle::Tensor wanted) {
    if (given.contains(wanted.name)) return given.at(wanted.name).as_input(wanted.dtype, wanted.name);
    std::ranges::transform(wanted.sizes, wanted.shape.begin(),
                           [&](const Extent& size) { return size.at(sizes); });
    if (make_up) return random_tensor(wanted);
    throw input_error("the input '{}', {}, is missing; give it with --input {}", printable(wanted.name),
                      HostTensor{wanted.dtype, wanted.shape}.type_text(),
                      shell_word(printable(wanted.name) + "=FILE.npy"));
  });
}

void run_bundle(Bundle bundle, Device& device, Tensors inputs, const RunOptions& options) {
  const std::vector<HostTensor> ordered = in_order(bundle, std::exchange(inputs, {}), options.bench);
  for (std::size_t i = 0; i < bundle.outputs.size() && !options.output.empty(); ++i)
    require_replaceable(output_path(options.output, i), options.inputs);
  std::vector<std::string> untuned;
  for (const Bundle* shape : bundle.all_shapes()) {
    for (const Bundle::Layer& layer : shape->layers) {
      if (!layer.tuned) untuned.emplace_back(layer.name);
    }
  }
  if (const std::size_t count = untuned.size(); count > 0) {
    untuned.resize(std::min<std::size_t>(count, 3));
    if (count > untuned.size()) untuned.emplace_back("and more, which 'kernfit inspect' marks");
    print_err("note: {} untuned, with kernels chosen by prediction: {}\n",
              counted(static_cast<std::int64_t>(count), "layer"), joined(untuned, ", "));
  }
  Session session(std::move(bundle), device);
  const bool print = !options.json;
  JsonArray outputs;
  const std::vector<HostTensor> results = session.run_host(ordered);
  warn_of_nan(ordered, results);
  for (const HostTensor& output : results) {
    const std::string& name = session.bundle().outputs[outputs.size()].name;
    const std::string file = !options.output.empty() ? save(options.output, outputs.size(), output) : "";
    if (print)
      print_out("{}: {}{}{}\n", printable(name), output.type_text(), file.empty() ? "" : " in ", file);
    outputs.push_back(JsonObject{{"name", name},
                                 {"dtype", to_string(output.dtype)},
                                 {"shape", to_json(output.shape)},
                                 {"file", file}});
  }
  JsonObject json{{"mode", options.emulated ? "emulated" : "measured"},
                  {"device", device.report().name},
                  {"outputs", outputs},
                  {"untuned", to_json(untuned)}};
  if (print && options.emulated)
    print_out("Emulated on the CPU, for {}.\n", printable(session.bundle().target));
  if (options.bench) add_benchmark(session, device, json, print);
  if (!print) print_json(json);
}

void run_on_gpu(Bundle bundle, Tensors inputs, const RunOptions& options) {
  const std::unique_ptr<Device> device = open_cuda_device(options.device);
  require_suited(bundle, device->report());
  run_bundle(std::move(bundle), *device, std::move(inputs), options);
}

}  // namespace kernfit::cli
