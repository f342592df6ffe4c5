#include "tuner/graph/conv_tasks.h"

#include <fmt/format.h>

#include "kernels/ops/conv2d/conv2d.h"
#include "kernfit/errors.h"
#include "tuner/graph/window.h"

namespace kernfit {
namespace {

DType dtype_of(int type) {
  if (type == kFloat16) return DType::F16;
  return type == kBfloat16 ? DType::Bf16 : DType::F32;
}

}  // namespace

std::variant<OperationPtr, std::string> conv_operation(const Node& node, const Graph& graph, Fusion& fusion,
                                                       const ModelOptions& options) {
  const std::optional<Shape>& input = graph.tensor(node.inputs.at(0)).shape;
  const Tensor& weight = graph.tensor(node.has_input(1) ? node.inputs[1] : "");
  if (!input || !weight.shape) return "its input's shape is not known";
  if (input->size() > 4) return "it has more than two spatial axes";
  if (weight.type == kDouble && !options.dtype) return "it is in double precision, and no --dtype is given";

  std::vector<WindowAxis> window = filter_window(node, *input, *weight.shape);
  if (window.size() == 1) window.insert(window.begin(), WindowAxis{});
  const WindowAxis& y = window[0];
  const WindowAxis& x = window[1];
  try {
    return make_conv2d({.n = input->at(0),
                        .c = input->at(1),
                        .h = y.size,
                        .w = x.size,
                        .k = weight.shape->at(0),
                        .r = y.kernel,
                        .s = x.kernel,
                        .stride_y = y.stride,
                        .stride_x = x.stride,
                        .pad_top = y.pad_before,
                        .pad_left = x.pad_before,
                        .pad_bottom = y.pad_after,
                        .pad_right = x.pad_after,
                        .dilation_y = y.dilation,
                        .dilation_x = x.dilation,
                        .groups = node.integer("group", 1),
                        .dtype = options.dtype.value_or(dtype_of(weight.type)),
                        .epilogue = fusion.absorb_after(node)});
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", node.describe(), error.what()));
  }
}

}  // namespace kernfit
