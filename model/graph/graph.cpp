#include "model/graph/graph.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"

namespace kernfit {
namespace {

using KnownType = std::pair<int, DType>;
constexpr auto kKnownTypes = std::to_array<KnownType>({{kFloat, DType::F32},
                                                       {kUint8, DType::U8},
                                                       {kInt8, DType::I8},
                                                       {4, DType::U16},
                                                       {5, DType::I16},
                                                       {kInt32, DType::I32},
                                                       {kInt64, DType::I64},
                                                       {kBool, DType::Bool},
                                                       {kFloat16, DType::F16},
                                                       {kDouble, DType::F64},
                                                       {12, DType::U32},
                                                       {13, DType::U64},
                                                       {kBfloat16, DType::Bf16},
                                                       {kFloat8, DType::F8}});

}  // namespace

bool is_floating(int type) {
  return type == kFloat || type == kFloat16 || type == kDouble || type == kBfloat16;
}

std::string type_name(int type) {
  static const std::map<int, std::string_view> refused = {
      {8, "STRING"},          {14, "COMPLEX64"},  {15, "COMPLEX128"},     {17, "FLOAT8E4M3FN"},
      {18, "FLOAT8E4M3FNUZ"}, {19, "FLOAT8E5M2"}, {20, "FLOAT8E5M2FNUZ"}, {21, "UINT4"},
      {22, "INT4"},           {23, "FLOAT4E2M1"}, {24, "FLOAT8E8M0"}};
  if (type == kUnknownType) return "the type of a sequence, a map or an optional";
  return fmt::format("the element type {}",
                     refused.contains(type) ? std::string(refused.at(type)) : std::to_string(type));
}

std::optional<DType> dtype_of(int type) {
  const auto* found = std::ranges::find(kKnownTypes, type, &KnownType::first);
  return found != kKnownTypes.end() ? std::optional(found->second) : std::nullopt;
}

int element_type_of(DType dtype) { return std::ranges::find(kKnownTypes, dtype, &KnownType::second)->first; }

Selection Selection::whole(std::size_t rank) {
  Selection all{Shape(rank)};
  for (std::size_t axis = 0; axis < rank; ++axis) all.axes.push_back({axis, 1});
  return all;
}

std::optional<Strided> Tensor::view_from(const Strided& input) const {
  if (!shape || (!selection && !reshaped)) return std::nullopt;
  if (!selection) return input.reshaped(*shape);
  Strided view{*shape, {}, input.offset};
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis)
    view.offset += selection->start[axis] * input.strides[axis];
  for (const auto [along, step] : selection->axes)
    view.strides.push_back(step == 0 ? 0 : step * input.strides[along]);
  return view;
}

Tensor constant_of(HostTensor values, int type) {
  if (values.elements() <= kMostFoldedValues) return {type, values.shape, true, std::move(values)};
  const auto held = std::make_shared<const HostTensor>(std::move(values));
  return {.type = type, .shape = held->shape, .constant = true, .load = [held] { return *held; }};
}

Tensor int64_constant(Shape shape, const Shape& values) {
  return constant_of({DType::I64,
                      std::move(shape),
                      {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()}},
                     kInt64);
}

const Attribute* Node::find(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  return found != attributes.end() ? &found->second : nullptr;
}

double Node::number(std::string_view attribute, double fallback) const {
  const Attribute* found = find(attribute);
  return found != nullptr && !found->numbers.empty() ? found->numbers.front() : fallback;
}

std::int64_t Node::integer(std::string_view attribute, std::int64_t fallback) const {
  return to_integer(number(attribute, static_cast<double>(fallback)));
}

Shape Node::integers(std::string_view attribute, Shape fallback) const {
  const Attribute* found = find(attribute);
  return found != nullptr ? mapped(found->numbers, to_integer) : std::move(fallback);
}

std::string Node::text(std::string_view attribute, std::string_view fallback) const {
  const Attribute* found = find(attribute);
  return found != nullptr && !found->text.empty() ? found->text : std::string(fallback);
}

std::string Node::describe() const { return fmt::format("{} node '{}'", printable(op), printable(label())); }

const Tensor& Graph::tensor(const std::string& name) const {
  static const Tensor unknown;
  for (const Graph* scope = this; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->tensors.find(name); found != scope->tensors.end()) return found->second;
  }
  return unknown;
}

std::optional<double> Graph::scalar(const std::string& name) const {
  const Tensor& found = tensor(name);
  if (!found.constant || !found.values || found.values->elements() != 1) return std::nullopt;
  // Where rounding to 16 bits has changed more than the last few of them, the model means it.
  const double exact = found.values->at(0);
  return found.unrounded &&
                 std::abs(*found.unrounded - exact) <= 0x1p-6 * std::abs(*found.unrounded) + 0x1p-24
             ? found.unrounded
             : exact;
}

bool Graph::is_folded(const Node& node) const {
  return std::ranges::all_of(node.outputs,
                             [&](const std::string& name) { return name.empty() || tensor(name).constant; });
}

Graph Graph::deep_copy() const {
  Graph copy = *this;
  for (Node& node : copy.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.graph) attribute.graph = std::make_shared<Graph>(attribute.graph->deep_copy());
    }
  }
  return copy;
}

std::int64_t to_integer(double value) {
  constexpr double kLimit = 0x1p63;
  if (std::isnan(value)) return 0;
  if (std::abs(value) >= kLimit) return value > 0 ? INT64_MAX : -INT64_MAX;
  return static_cast<std::int64_t>(value);
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace kernfit
