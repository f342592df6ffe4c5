// A convolution over three axes as one over two: each plane of the output is an image, whose channels are
// those of all the input planes that it reads.

#include "core/arithmetic.h"
#include "model/graph/window.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

/// For each plane of the output and each tap, the input's plane, or else the one of zeros after the last.
Shape planes_read(const WindowAxis& depth, std::int64_t outputs, bool is_transposed) {
  expect(saturating_multiply(outputs, depth.kernel) <= kMostFoldedValues * 1024, "its depth is too large");
  Shape planes;
  for (std::int64_t output = 0; output < outputs; ++output) {
    for (std::int64_t tap = 0; tap < depth.kernel; ++tap) {
      const std::int64_t shift = tap * depth.dilation - depth.pad_before;
      const std::int64_t plane =
          is_transposed ? (output - shift) / depth.stride : output * depth.stride + shift;
      const bool exists =
          plane >= 0 && plane < depth.size && (!is_transposed || (output - shift) % depth.stride == 0);
      planes.push_back(exists ? plane : depth.size);
    }
  }
  return planes;
}

/// The attributes of the last two axes.
Attributes planar_attributes(const Node& node) {
  Attributes attributes = node.attributes;
  for (auto& [name, attribute] : attributes) {
    const std::vector<double> all = attribute.numbers;
    if (name == "pads" && all.size() == 6) attribute.numbers = {all[1], all[2], all[4], all[5]};
    if (name != "pads" && all.size() > 2) attribute.numbers = {all.end() - 2, all.end()};
  }
  return attributes;
}

}  // namespace

void expand_convolution(Expansion& e) {
  const Node& node = e.node();
  const Shape input = e.shape(0);
  if (input.size() != 5) return;
  const Shape weight = e.shape(1);
  NodeContext whole(node, e.graph());
  operator_for(node.op).infer(whole);
  const Shape output = whole.outputs().front().shape.value_or(input);
  const bool is_transposed = node.op == "ConvTranspose";
  WindowAxis depth = filter_window(node, input, weight).front();
  if (is_transposed)
    depth.pad_before = transposed_pad(node, depth, node.integers("output_padding", {0}).at(0), output[2]);

  const Name planes =
      e.reshape(e.integer_tensor(planes_read(depth, output[2], is_transposed)), {output[2], depth.kernel});
  const Name read = e.op("Gather", {e.pad(e.in(0), 2, 0, 1), planes}, {{"axis", {{2}}}});
  const Name images = e.reshape(e.transpose(read, {0, 2, 1, 3, 4, 5}),
                                {input[0] * output[2], input[1] * depth.kernel, input[3], input[4]});
  const Name filters = is_transposed
                           ? e.reshape(e.transpose(e.in(1), {0, 2, 1, 3, 4}),
                                       {weight[0] * weight[2], weight[1], weight[3], weight[4]})
                           : e.reshape(e.in(1), {weight[0], weight[1] * weight[2], weight[3], weight[4]});
  const Name result = e.op(node.op, {images, filters, e.in(2)}, planar_attributes(node));
  e.give(e.transpose(e.reshape(result, {output[0], output[2], output[1], output[3], output[4]}),
                     {0, 2, 1, 3, 4}));
}

}  // namespace kernfit::ops
