#include "cli/model_source.h"

#include <algorithm>
#include <utility>

#include "cli/quantizing.h"
#include "core/errors.h"
#include "core/ranges.h"
#include "core/terminal.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"
#include "model/quantization/calibration.h"
#include "runtime/run/printing.h"

namespace kernfit::cli {

ModelSource::ModelSource(std::string path) : path_(std::move(path)) {
  const Graph& graph = graph_.emplace(read_onnx(path_));
  inputs_ = graph.inputs;
  parameters_ = lowering::parameter_inputs(graph);
}

std::vector<std::string> ModelSource::input_names() const { return mapped(inputs_, &DeclaredTensor::name); }

void ModelSource::take_shapes(const Tensors& given, ModelOptions& options) const {
  for (const DeclaredTensor& input : inputs_) {
    const bool is_open = !input.dims || std::ranges::any_of(*input.dims, [](const DeclaredTensor::Dim& dim) {
      return !dim.size;
    });
    if (is_open && given.contains(input.name))
      options.shapes.try_emplace(input.name, given.at(input.name).shape);
  }
}

Tensors ModelSource::take_parameters(Tensors& given) const {
  Tensors taken;
  for (const std::string& name : parameters_) taken.insert(given.extract(name));
  return taken;
}

Graph ModelSource::prepared(ModelOptions options, const Tensors& constants) const {
  for (const auto& constant : constants) options.shapes.erase(constant.first);
  Graph graph = read_onnx(path_, options.qdq.get());
  std::vector<std::string> said_before;
  lowering::bind_constants(graph, constants);
  lowering::prepare(graph, options, said_before);
  return graph;
}

std::optional<ModelSource::Mixed> ModelSource::mixed(const ModelOptions& options, const Tensors& constants,
                                                     const KernelSources& sources) const {
  if (!options.calibration) return std::nullopt;
  const auto layer_by_layer = [&](ModelOptions typed) {
    typed.forms.merges_siblings = false;
    return lowering::outline_of(prepared(typed, constants), typed).network;
  };
  const std::set<std::string> layers =
      layers_no_faster(layer_by_layer(options), layer_by_layer(in_f16(options)), sources);
  if (layers.empty()) return std::nullopt;
  Mixed result{options, {layers.begin(), layers.end()}};
  result.options.qdq = std::make_shared<const QdqPlan>(options.calibration->plan(layers));
  return result;
}

Cover ModelSource::cover(const ModelOptions& options, const Tensors& constants,
                         const KernelSources& sources) const {
  const auto fastest = [&](const ModelOptions& typed) {
    return fastest_cover([&](const ModelOptions& forms) { return prepared(forms, constants); }, typed,
                         sources);
  };
  return blaming(path_, [&] {
    Cover cover = fastest(options);
    const std::optional<Mixed> other = mixed(options, constants, sources);
    if (!other) return cover;
    // Their neighbours then read and write other types, which may cost more than they gain.
    Cover of_other = fastest(other->options);
    if (of_other.missing > 0) {
      cover.notice =
          fmt::format("the log has measured {} as no faster in 8 bits; tune again to have f16 tried there",
                      counted(std::ssize(other->layers), "layer"));
    } else if (cover.missing > 0 || of_other.total_us() <= cover.total_us()) {
      cover = std::move(of_other);
      cover.notice = kept_in_f16("the log has measured 8 bits as no faster", other->layers);
    }
    return cover;
  });
}

lowering::Network ModelSource::lower(const ModelOptions& options, const Tensors& constants) {
  std::optional<Graph> unused = std::exchange(graph_, std::nullopt);
  std::vector<std::string> notices;
  const auto print_notices = [&] {
    for (const std::string& notice : unused ? notices : std::vector<std::string>())
      print_err("note: {}\n", notice);
  };
  Graph graph = unused && !options.qdq ? std::move(*unused) : read_onnx(path_, options.qdq.get());
  if (!outputs_.empty()) graph.outputs = outputs_;
  ModelOptions of_the_rest = options;
  for (const auto& constant : constants) of_the_rest.shapes.erase(constant.first);
  try {
    lowering::bind_constants(graph, constants);
    lowering::Network network = lowering::lower_model(std::move(graph), of_the_rest, notices);
    print_notices();
    return network;
  } catch (const InputError& error) {
    print_notices();
    throw input_error("{}: {}", path_, error.what());
  }
}

}  // namespace kernfit::cli
