#include <fmt/format.h>

#include "kernels/ops/nms/nms.h"
#include "model/graph/layer.h"

namespace kernfit {

std::optional<Layer> nms_layer(const LayerContext& context) {
  const Node& node = context.node;
  if (node.op != "NonMaxSuppression") return std::nullopt;
  const Tensor& scores = context.graph.tensor(context.input(1));
  const std::optional<std::int64_t>& given = context.options.nms_boxes;
  if (!scores.shape && !given) throw NotTunable{"its count of boxes is not known; give it with --nms-boxes"};
  const Shape shape = scores.shape.value_or(Shape{1, 1, 0});
  if (shape.size() != 3) throw NotTunable{"its scores do not have three axes"};
  const bool open = !scores.shape || scores.bounded;

  // An operand that only arrives at run time is tuned at a usual value.
  const auto operand = [&](std::size_t index, double absent, double usual) {
    return node.has_input(index) ? context.graph.scalar(node.inputs[index]).value_or(usual) : absent;
  };
  // Boxes stay in FP32 whatever the model's type: f16 cannot tell adjacent pixels apart beyond 2048.
  Nms nms{shape[0],
          shape[1],
          open ? given.value_or(shape[2]) : shape[2],
          std::max<std::int64_t>(to_integer(operand(2, 0, 0x1p62)), 0),
          static_cast<float>(operand(3, 0, 0.45)),
          std::max(static_cast<float>(operand(4, Nms::kNoScoreThreshold, Nms::kNoScoreThreshold)),
                   Nms::kNoScoreThreshold),
          node.integer("center_point_box", 0) != 0};
  if (!context.options.nms_data.empty()) nms.data = context.options.nms_data;
  Layer layer = context.plain_layer(make_nms(nms),
                                    {{"boxes", {context.input(0), {nms.batch, nms.boxes, 4}}},
                                     {"scores", {context.input(1), {nms.batch, nms.classes, nms.boxes}}}},
                                    {node.outputs[0]});
  if (open && !given)
    layer.notice = fmt::format(
        "{} gets a count of boxes that depends on the data; it is sized for the most, {}. --nms-boxes gives "
        "another",
        node.describe(), nms.boxes);
  return layer;
}

}  // namespace kernfit
