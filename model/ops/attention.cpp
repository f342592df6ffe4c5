// ONNX's Attention and RotaryEmbedding.

#include "model/ops/attention.h"

#include <cmath>

#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

/// Gives each of `heads` the keys or values of its group.
Name repeat_heads(Expansion& e, const Name& value, std::int64_t heads) {
  const Shape shape = e.shape_of(value);
  if (shape[1] == heads) return value;
  expect(shape[1] > 0 && heads % shape[1] == 0, "its heads of keys do not divide those of queries");
  const Name repeated = e.op("Expand", {e.reshape(value, {shape[0], shape[1], 1, shape[2], shape[3]}),
                                        e.integer_tensor({heads / shape[1], 1, 1})});
  return e.reshape(repeated, {shape[0], heads, shape[2], shape[3]});
}

/// What is added to the scores; empty for nothing.
Name mask_of(Expansion& e, std::int64_t queries, std::int64_t keys) {
  Name mask;
  const auto keep_where = [&](const Name& condition) {
    mask = e.op("Where", {condition, mask.empty() ? e.number(0) : mask, e.number(-HUGE_VAL)});
  };
  if (e.node().has_input(3)) {
    const std::int64_t given = e.shape(3).empty() ? 1 : e.shape(3).back();
    e.input(3).type == kBool ? keep_where(e.in(3)) : void(mask = e.in(3));
    // From opset 24 on, the keys past a short mask are masked.
    if (given < keys && (given > 1 || e.graph().opset >= 24))
      mask =
          e.op("Pad", {mask},
               {{"pads", integers_attribute({0, keys - given})}, {"axes", {{-1}}}, {"value", {{-HUGE_VAL}}}});
  }
  if (e.node().has_input(6)) keep_where(is_within(e, e.in(6), keys));
  const std::int64_t left = e.node().integer("left_window_size", -1);
  const std::int64_t right =
      e.node().integer("is_causal", 0) != 0 ? 0 : e.node().integer("right_window_size", -1);
  if (left < 0 && right < 0) return mask;
  // The queries are the last of the valid keys, or else follow the past ones.
  const Name first = e.node().has_input(6) ? e.add(e.reshape(e.in(6), {e.shape(6).at(0), 1, 1, 1}),
                                                   e.integer_tensor({-queries}))
                                           : e.integer_tensor({e.node().has_input(4) ? e.shape(4).at(2) : 0});
  const auto bound = [&](std::int64_t ahead) {
    return e.add(e.reshape(e.range(queries), {queries, 1}), e.add(first, e.integer_tensor({ahead})));
  };
  if (right >= 0) keep_where(e.op("LessOrEqual", {e.range(keys), bound(right)}));
  if (left >= 0) keep_where(e.op("GreaterOrEqual", {e.range(keys), bound(-left)}));
  return mask;
}

void attention(Expansion& e) {
  const Node& node = e.node();
  const Name queries = split_heads(e, e.in(0), node.integer("q_num_heads", 0));
  std::array<Name, 2> offered;
  for (std::size_t i = 0; i < offered.size(); ++i) {
    const Name fresh = split_heads(e, e.in(1 + i), node.integer("kv_num_heads", 0));
    e.give(offered.at(i) = node.has_input(4 + i) ? e.concat({e.in(4 + i), fresh}, 2) : fresh, 1 + i);
  }
  // The scores after each stage, any of which can be an output.
  const Name scaled = attention_scores(e, queries, offered[0]);
  const double cap = node.number("softcap", 0);
  const Name mask = mask_of(e, e.shape_of(scaled)[2], e.shape_of(scaled)[3]);
  const auto capped = [&](const Name& scores) {
    return cap > 0 ? e.scaled(e.op("Tanh", {e.scaled(scores, 1 / cap)}), cap) : scores;
  };
  // ONNX 1.19, which ends at opset 24, masks first. Later releases cap first.
  const bool masks_first = e.graph().opset <= 24;
  const Name second = masks_first ? e.add(scaled, mask) : capped(scaled);
  Name third = masks_first ? capped(second) : e.add(second, mask);
  if (masks_first && cap > 0 && !mask.empty())
    third = e.op("Where", {e.op("IsInf", {second}), second, third});
  Name weights = e.op("Softmax", {third}, {{"axis", {{-1}}}});
  if (!mask.empty())
    weights = e.op("Where", {e.op("IsNaN", {weights}), e.cast(e.number(0), e.input(0).type), weights});
  const Name result = attended(e, weights, offered[1]);
  e.give(e.shape(0).size() == 3 ? merge_heads(e, result) : result);
  e.give(std::array{scaled, second, third, weights}.at(
             static_cast<std::size_t>(node.integer("qk_matmul_output_mode", 0))),
         3);
}

void rotary_embedding(Expansion& e) {
  const Node& node = e.node();
  const Name x = split_heads(e, e.in(0), node.integer("num_heads", 0));
  Shape shape = e.shape_of(x);
  const std::int64_t depth = shape[3];
  const std::int64_t rotated =
      node.integer("rotary_embedding_dim", 0) > 0 ? node.integer("rotary_embedding_dim", 0) : depth;
  const std::int64_t half = rotated / 2;
  const auto factor = [&](std::size_t input) {
    const Name table = node.has_input(3) ? e.op("Gather", {e.in(input), e.in(3)}) : e.in(input);
    return e.op("Unsqueeze", {e.slice(table, -1, 0, half)}, {{"axes", {{1}}}});
  };
  const Name cosine = factor(1);
  const Name sine = factor(2);
  const bool interleaved = node.integer("interleaved", 0) != 0;
  const Name first = interleaved ? e.slice(x, 3, 0, rotated, 2) : e.slice(x, 3, 0, half);
  const Name second = interleaved ? e.slice(x, 3, 1, rotated, 2) : e.slice(x, 3, half, rotated);
  const std::int64_t axis = interleaved ? 4 : 3;
  const auto part = [&](const char* op, const Name& by_first, const Name& by_second) {
    return e.op("Unsqueeze", {e.op(op, {e.op("Mul", {first, by_first}), e.op("Mul", {second, by_second})})},
                {{"axes", integers_attribute({axis})}});
  };
  shape[3] = rotated;
  Name result = e.reshape(e.concat({part("Sub", cosine, sine), part("Add", sine, cosine)}, axis), shape);
  if (rotated < depth) result = e.concat({result, e.slice(x, 3, rotated, depth)}, 3);
  e.give(e.shape(0).size() == 3 ? merge_heads(e, result) : result);
}

}  // namespace

Name split_heads(Expansion& e, const Name& value, std::int64_t heads) {
  const Shape shape = e.shape_of(value);
  if (shape.size() == 4) return value;
  expect(shape.size() == 3 && heads > 0 && shape[2] % heads == 0,
         "its input needs four axes, or three and a number of heads that divides the last");
  return e.transpose(e.reshape(value, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Name merge_heads(Expansion& e, const Name& value) {
  const Shape shape = e.shape_of(value);
  return e.reshape(e.transpose(value, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Name attention_scores(Expansion& e, const Name& queries, const Name& keys) {
  const Shape shape = e.shape_of(queries);
  expect(!e.graph().tensor(queries).extents.contains(3), "the size of its heads cannot be a range");
  const double usual = 1 / std::sqrt(static_cast<double>(shape[3]));
  const double given = e.node().number("scale", usual);
  // To ONNX Runtime's own operators, a scale of 0 is none.
  return e.scaled(e.op("MatMul", {queries, e.transpose(repeat_heads(e, keys, shape[1]))}),
                  given == 0 && e.node().op != "Attention" ? usual : given);
}

Name attended(Expansion& e, const Name& weights, const Name& values) {
  return e.op("MatMul", {weights, repeat_heads(e, values, e.shape_of(weights)[1])});
}

Name is_past(Expansion& e, std::int64_t queries, std::int64_t keys, std::int64_t offset) {
  return e.op("LessOrEqual",
              {e.range(keys), e.add(e.reshape(e.range(queries), {queries, 1}), e.integer_tensor({offset}))});
}

Name is_within(Expansion& e, const Name& lengths, std::int64_t keys) {
  return e.op("Less", {e.range(keys), e.reshape(lengths, {e.shape_of(lengths).at(0), 1, 1, 1})});
}

void add_attention(Registry& registry) {
  registry.add({{"Attention", {.expand = attention}}, {"RotaryEmbedding", {.expand = rotary_embedding}}});
}

}  // namespace kernfit::ops
