#include "model/graph/expansion.h"

#include <algorithm>

#include "model/graph/passes.h"
#include "model/graph/ranged_shape.h"

namespace kernfit {
namespace {

/// No exporter puts a control character into a name.
constexpr char kMadeUpMark = '\x1f';

}  // namespace

Attribute integers_attribute(const Shape& values) { return {{values.begin(), values.end()}}; }

bool is_made_up(const Name& value) { return value.starts_with(kMadeUpMark); }

Shape Expansion::shape_of(const Name& value) const {
  expect(!value.empty(), "an input is missing");
  const std::optional<Shape>& shape = graph().tensor(value).shape;
  if (!shape) throw NotKnown{};
  return *shape;
}

Name made_up_name(Graph& graph) {
  // A subgraph's names must differ from those around it.
  std::size_t depth = 0;
  for (const Graph* outer = graph.parent; outer != nullptr; outer = outer->parent) ++depth;
  Name name = fmt::format("{}{}.{}", kMadeUpMark, depth, graph.tensors.size());
  graph.tensors[name];
  return name;
}

void Expansion::append(std::string op, std::vector<Name> inputs, Name output, Attributes attributes) {
  Node added{std::move(op), node().label(), std::move(inputs), {std::move(output)}, std::move(attributes)};
  std::ranges::move(infer_node(added, target_), std::back_inserter(nodes_));
}

Name Expansion::op(std::string op, std::vector<Name> inputs, Attributes attributes) {
  Name output = new_name();
  append(std::move(op), std::move(inputs), output, std::move(attributes));
  return output;
}

void Expansion::give(const Name& value, std::size_t output) {
  has_given_ = true;
  if (wants(output)) append("Identity", {value}, node().outputs[output], {});
}

Name Expansion::number(double value) {
  HostTensor scalar{DType::F32};
  scalar.append(value);
  Name name = new_name();
  target_.tensors[name] = constant_of(std::move(scalar), kFloat);
  return name;
}

Name Expansion::integer_tensor(const Shape& values) {
  Name name = new_name();
  target_.tensors[name] = int64_constant({std::ssize(values)}, values);
  return name;
}

Name Expansion::reshape(const Name& value, const Shape& shape) {
  if (shape_of(value) == shape) return value;
  // Where no ranges suit the new shape, the fixed one fails as any model's would.
  const Tensor& tensor = graph().tensor(value);
  if (const auto sizes =
          tensor.extents.empty() ? std::nullopt : regrouped(tensor.sizes(), shape, graph().ranges)) {
    const Name target = new_name();
    target_.tensors[target] = int64_formulas(*sizes, graph().ranges);
    return op("Reshape", {value, target}, {{"allowzero", {{1}}}});
  }
  return op("Reshape", {value}, {{"shape", integers_attribute(shape)}, {"allowzero", {{1}}}});
}

Name Expansion::transpose(const Name& value, const Shape& order) {
  return std::ranges::is_sorted(order) ? value
                                       : op("Transpose", {value}, {{"perm", integers_attribute(order)}});
}

Name Expansion::transpose(const Name& value) {
  Shape order = counting_to(shape_of(value).size());
  expect(order.size() >= 2, "an operand has fewer than two axes");
  std::swap(order.back(), order[order.size() - 2]);
  return transpose(value, order);
}

Name Expansion::slice(const Name& value, std::int64_t axis, std::int64_t start, std::int64_t end,
                      std::int64_t step) {
  expect(!graph().tensor(value).extents.contains(axis_in(axis, shape_of(value).size())) ||
             (start <= 0 && (end < 0 || end >= INT32_MAX)),
         "it takes no range of sizes on that axis");
  return op("Slice", {value},
            {{"axes", integers_attribute({axis})},
             {"starts", integers_attribute({start})},
             {"ends", integers_attribute({end})},
             {"steps", integers_attribute({step})}});
}

Name Expansion::concat(std::vector<Name> values, std::int64_t axis) {
  return values.size() == 1 ? values[0]
                            : op("Concat", std::move(values), {{"axis", integers_attribute({axis})}});
}

Name Expansion::pad(const Name& value, std::int64_t axis, std::int64_t before, std::int64_t after) {
  if (before == 0 && after == 0) return value;
  return op("Pad", {value},
            {{"pads", integers_attribute({before, after})}, {"axes", integers_attribute({axis})}});
}

Name Expansion::cast(const Name& value, int type) {
  return graph().tensor(value).type == type ? value
                                            : op("Cast", {value}, {{"to", integers_attribute({type})}});
}

Name Expansion::range(std::int64_t count) {
  return op("Range", {integer_tensor({0}), integer_tensor({count}), integer_tensor({1})});
}

}  // namespace kernfit
