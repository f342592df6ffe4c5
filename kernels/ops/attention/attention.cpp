#include "kernels/ops/attention/attention.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ops/references.h"

namespace kernfit {
namespace {

std::string without_parts(std::string layout) {
  std::erase(layout, '3');
  return layout;
}

std::vector<std::int64_t> shape_of(const Attention& attention, std::string_view layout, std::int64_t rows) {
  const std::array<std::int64_t, 5> sizes = {attention.b, attention.h, rows, 3, attention.d};
  return mapped(layout, [&](char axis) { return sizes.at(std::string_view("bhs3d").find(axis)); });
}

Attention::Strides strides_of(const Attention& attention, std::string_view layout, std::int64_t rows) {
  const std::vector<std::int64_t> shape = shape_of(attention, layout, rows);
  const auto stride = [&](char axis) -> std::int64_t {
    const std::size_t place = layout.find(axis);
    return place == std::string_view::npos ? 0 : product(std::span(shape).subspan(place + 1));
  };
  return {stride('b'), stride('h'), stride('s'), stride('3')};
}

WorkloadNames names_of(const Attention& attention) {
  const auto& [b, h, s, kv, d, scale, layout, dtype] = attention;
  const std::string core =
      fmt::format("attention:b={},h={},s={},kv={},d={},dtype={}", b, h, s, kv, d, to_string(dtype));
  return {"attention", fmt::format("{},layout={},scale={}", core, layout, scale), core,
          fmt::format("attention {}x{} heads, {} on {} of {} {}", b, h, s, kv, d, to_string(dtype)),
          product({4, b, h, s, kv, d})};
}

class AttentionOperation final : public Operation {
 public:
  explicit AttentionOperation(const Attention& shape)
      : Operation(names_of(shape), {shape.dtype}, attention_families(shape)), shape_(shape) {}

  [[nodiscard]] Program program() const override {
    return loop_nest(buffers(), {{"b", shape_.b}, {"h", shape_.h}, {"s", shape_.s}, {"d", shape_.d}},
                     {{"kv", shape_.kv}});
  }

  [[nodiscard]] Check check(CheckKind /*kind*/, std::uint32_t seed) const override {
    // Scores spread by about 1, so that every key counts, and no two count the same.
    const double spread = std::abs(shape_.scale) * std::sqrt(static_cast<double>(shape_.d)) / 3;
    const float range = std::ldexp(1.0F, std::clamp(-std::ilogb(spread) / 2, -4, 4));
    const float places = last_places(shape_.dtype);
    return random_inputs(buffers(), seed, range,
                         {range * (places / 2 + rounding_of_sum(shape_.kv + shape_.d)), places});
  }

  [[nodiscard]] Reference reference() const override {
    return naive_reference(buffers(), {"kernels/ops/attention/attention_reference.cuh", "attention_row",
                                       shape_.b * shape_.h * shape_.s, attention_constants(shape_),
                                       float_member("scale", shape_.scale)});
  }

  [[nodiscard]] double expected(const Check& check, std::int64_t index) const override {
    const auto fill = [&](const char* name) { return check.fills.at(shape_.buffer_of(name)); };
    const auto [queries, keys, values] = std::array{fill("query"), fill("key"), fill("value")};
    const auto [query, key, output] =
        std::array{shape_.query_strides(), shape_.key_strides(), shape_.output_strides()};
    const auto start = [&](const Attention::Strides& strides, std::int64_t row) {
      return index / output.batch % shape_.b * strides.batch + index / output.head % shape_.h * strides.head +
             row * strides.row;
    };
    const std::int64_t asked = start(query, index / output.row % shape_.s);
    double total = 0;
    double sum = 0;
    for (std::int64_t row = 0; row < shape_.kv; ++row) {
      const std::int64_t offered = start(key, row) + key.part;
      double score = 0;
      for (std::int64_t i = 0; i < shape_.d; ++i)
        score += double{queries.at(asked + i)} * keys.at(offered + i);
      const double weight = std::exp(score * shape_.scale);
      total += weight;
      sum += weight * values.at(offered + key.part + index % shape_.d);
    }
    return sum / total;
  }

 private:
  [[nodiscard]] std::vector<Buffer> buffers() const {
    const auto input = [&](const char* name, std::int64_t rows) {
      return Buffer{name, BufferRole::Input, shape_.dtype, shape_of(shape_, shape_.layout, rows)};
    };
    const Buffer output{"output", BufferRole::Output, shape_.dtype,
                        shape_of(shape_, without_parts(shape_.layout), shape_.s)};
    if (shape_.is_packed()) return {input("qkv", shape_.s), output};
    return {input("query", shape_.s), input("key", shape_.kv), input("value", shape_.kv), output};
  }

  Attention shape_;
};

}  // namespace

Attention::Strides Attention::query_strides() const { return strides_of(*this, layout, s); }
Attention::Strides Attention::key_strides() const { return strides_of(*this, layout, kv); }
Attention::Strides Attention::output_strides() const { return strides_of(*this, without_parts(layout), s); }

OperationPtr make_attention(Attention attention) {
  const auto& [b, h, s, kv, d, scale, layout, dtype] = attention;
  require_sizes({{"b", b}, {"h", h}, {"s", s}, {"kv", kv}});
  require_range("d", d, 1, Attention::kLargestDepth);
  if (!layout.ends_with('d') ||
      !std::ranges::is_permutation(layout, std::string_view(attention.is_packed() ? "bhs3d" : "bhsd")))
    throw input_error(
        "key 'layout' cannot be '{}'; it is an order of b, h, s and perhaps 3, then d, such as bshd or bs3hd",
        printable(layout));
  if (attention.is_packed() && s != kv)
    throw InputError("key 'layout': queries and keys in one tensor need s equal to kv");
  if (!Attention::takes_scale(scale)) throw InputError("key 'scale' must be from 1e-6 to 1000 in size");
  require_indexable("input", {attention.is_packed() ? 3 : 1, b, h, std::max(s, kv), d});
  attention.dtype = storage_type(dtype);
  return std::make_shared<AttentionOperation>(attention);
}

OperationPtr parse_attention(std::string_view text) {
  const WorkloadKeys keys(text, {"b", "h", "s", "kv", "d", "scale", "layout", "dtype"});
  const std::int64_t queries = keys.integer("s");
  const std::int64_t depth = keys.integer("d");
  return make_attention({keys.integer("b", 1), keys.integer("h", 1), queries, keys.integer("kv", queries),
                         depth, keys.number("scale", 1 / std::sqrt(static_cast<float>(depth))),
                         keys.text("layout", "bhsd"), keys.dtype("dtype")});
}

}  // namespace kernfit
