#include "cli/model_source.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/ranges.h"
#include "core/terminal.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"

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

Cover ModelSource::cover(ModelOptions options, const Tensors& constants, const KernelSources& sources) const {
  for (const auto& constant : constants) options.shapes.erase(constant.first);
  const auto prepared = [&](const ModelOptions& forms) {
    Graph graph = read_onnx(path_, options.qdq.get());
    std::vector<std::string> said_before;
    lowering::bind_constants(graph, constants);
    lowering::prepare(graph, forms, said_before);
    return graph;
  };
  return blaming(path_, [&] { return fastest_cover(prepared, options, sources); });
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
