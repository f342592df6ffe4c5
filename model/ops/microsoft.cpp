// The operators of the domain com.microsoft that ONNX Runtime's optimiser writes for BERT-like models.

#include <cfloat>

#include "model/ops/attention.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

void refuse_past_state(const Expansion& e, std::initializer_list<std::size_t> inputs) {
  for (const std::size_t input : inputs) expect(!e.node().has_input(input), "a past state is not supported");
  expect(!e.wants(1), "a present state is not supported");
  expect(e.node().integer("do_rotary", 0) == 0, "'do_rotary' is not supported");
}

/// For a mask of lengths [batch], or of flags [batch, keys] or [batch, queries, keys].
Name is_attended(Expansion& e, const Name& mask, const Shape& scores) {
  const Shape shape = e.shape_of(mask);
  if (shape == Shape{scores[0]}) return is_within(e, mask, scores[3]);
  expect(shape.size() == 2 || shape.size() == 3, "its kind of mask is not supported");
  return e.op("Greater", {e.reshape(mask, {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()}),
                          e.integer_tensor({0})});
}

void give_attention(Expansion& e, std::array<Name, 3> parts, const Name& mask, const Name& bias) {
  const Node& node = e.node();
  for (Name& part : parts) part = split_heads(e, part, node.integer("num_heads", 0));
  const Name scores = attention_scores(e, parts[0], parts[1]);
  const Shape shape = e.shape_of(scores);
  Name added = mask.empty() ? ""
                            : e.op("Where", {is_attended(e, mask, shape), e.number(0),
                                             e.number(node.number("mask_filter_value", -10000))});
  if (node.integer("unidirectional", 0) != 0)
    added = e.op("Where", {is_past(e, shape[2], shape[3], 0), added.empty() ? e.number(0) : added,
                           e.number(-FLT_MAX)});
  const Name weights = e.op("Softmax", {e.add(e.add(scores, bias), added)}, {{"axis", {{-1}}}});
  e.give(merge_heads(e, attended(e, weights, parts[2])));
}

void attention(Expansion& e) {
  refuse_past_state(e, {4, 6});
  const Name all = e.add(e.op("MatMul", {e.in(0), e.in(1)}), e.in(2));
  const Shape widths = e.node().integers("qkv_hidden_sizes", Shape(3, e.shape(1).at(1) / 3));
  std::array<Name, 3> parts;
  for (std::int64_t start = 0, i = 0; Name & part : parts) {
    const std::int64_t width = widths.at(static_cast<std::size_t>(i++));
    part = e.slice(all, -1, start, start + width);
    start += width;
  }
  give_attention(e, parts, e.in(3), e.in(5));
}

void multi_head_attention(Expansion& e) {
  refuse_past_state(e, {6, 7, 8, 9});
  std::array<Name, 3> parts;
  std::int64_t start = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    expect(e.node().has_input(i) && e.shape(i).size() == 3,
           "its queries, keys and values must be three inputs of three axes");
    const std::int64_t width = e.shape(i)[2];
    parts.at(i) = e.add(e.in(i), e.node().has_input(3) ? e.slice(e.in(3), 0, start, start + width) : "");
    start += width;
  }
  give_attention(e, parts, e.in(4), e.in(5));
}

Name normalised(Expansion& e, const char* op, std::vector<Name> inputs) {
  return e.op(op, std::move(inputs), {{"epsilon", {{e.node().number("epsilon", 1e-12)}}}});
}

void embed_layer_norm(Expansion& e) {
  const Shape ids = e.shape(0);
  Name sum = e.add(e.op("Gather", {e.in(2), e.in(0)}),
                   e.op("Gather", {e.in(3), e.node().has_input(8) ? e.in(8) : e.range(ids.at(1))}));
  if (e.node().has_input(1)) sum = e.add(sum, e.op("Gather", {e.in(4), e.in(1)}));
  e.give(normalised(e, "LayerNormalization", {sum, e.in(5), e.in(6)}));
  // Without a mask, the lengths are 0 and nothing reads them.
  const Name flags = e.node().has_input(7) ? e.op("Equal", {e.in(7), e.integer_tensor({1})})
                                           : e.op("ConstantOfShape", {e.integer_tensor(ids)});
  e.give(e.op("ReduceSum", {e.cast(flags, kInt32)}, {{"axes", {{1}}}, {"keepdims", {{0}}}}), 1);
  e.give(sum, 2);
}

void skip_layer_norm(Expansion& e) {
  const bool is_rms = e.node().op.ends_with("SimplifiedLayerNormalization");
  expect(!e.wants(1) && !e.wants(2), "only inference mode is supported");
  const Name sum = e.add(e.add(e.in(0), e.in(is_rms ? 3 : 4)), e.in(1));
  e.give(is_rms ? normalised(e, "RMSNormalization", {sum, e.in(2)})
                : normalised(e, "LayerNormalization", {sum, e.in(2), e.in(3)}));
  e.give(sum, 3);
}

void gelu(Expansion& e) {
  const bool is_fast = e.node().op.ends_with("FastGelu");
  e.give(e.op("Gelu", {e.add(e.in(0), e.in(1))}, {{"approximate", {.text = is_fast ? "tanh" : "none"}}}));
}

void quick_gelu(Expansion& e) {
  e.give(e.op("Swish", {e.in(0)}, {{"alpha", {{e.node().number("alpha", 1.702)}}}}));
}

void fused_matmul(Expansion& e) {
  const Node& node = e.node();
  expect(node.integer("transBatchA", 0) == 0 && node.integer("transBatchB", 0) == 0,
         "transposed batches are not supported");
  const auto operand = [&](std::size_t input, const char* flag) {
    return node.integer(flag, 0) != 0 && e.shape(input).size() > 1 ? e.transpose(e.in(input)) : e.in(input);
  };
  e.give(e.scaled(e.op("MatMul", {operand(0, "transA"), operand(1, "transB")}), node.number("alpha", 1)));
}

}  // namespace

void add_microsoft(Registry& registry) {
  for (const auto& [name, expand] : {std::pair{"Attention", &attention},
                                     {"MultiHeadAttention", multi_head_attention},
                                     {"EmbedLayerNormalization", embed_layer_norm},
                                     {"SkipLayerNormalization", skip_layer_norm},
                                     {"SkipSimplifiedLayerNormalization", skip_layer_norm},
                                     {"Gelu", gelu},
                                     {"BiasGelu", gelu},
                                     {"FastGelu", gelu},
                                     {"QuickGelu", quick_gelu},
                                     {"FusedMatMul", fused_matmul}})
    registry.add({{std::string("com.microsoft.") + name, {.expand = expand}}});
}

}  // namespace kernfit::ops
