#pragma once

#include "kernfit/dtype.h"
#include "model/graph/graph.h"

namespace kernfit {

/// What the user says about a model.
struct ModelOptions {
  /// The model's own type where unset.
  std::optional<DType> dtype;
  std::optional<std::int64_t> batch;
  std::map<std::string, Shape> shapes;
  /// The most boxes that reach a NonMaxSuppression whose count depends on the data.
  std::optional<std::int64_t> nms_boxes;
  /// The `data` key of every NMS task; empty for the default.
  std::string nms_data;
};

struct InputSizes {
  /// The size that each named dimension has been given.
  std::map<std::string, std::int64_t> symbols;
  /// Whether a size that the model fixes was overridden, which outdates the other shapes that it declares.
  bool overridden = false;
  /// The model's own fixed batch and the one asked for; equal unless `--batch` changed it.
  std::int64_t old_batch = 1;
  std::int64_t new_batch = 1;
};

/// Gives every input of the graph a shape. Throws InputError, naming the input and the flag, where one stays
/// open.
InputSizes bind_inputs(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices);

}  // namespace kernfit
