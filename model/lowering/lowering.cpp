#include "model/lowering/lowering.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ops/workload_keys.h"
#include "model/ops/registry.h"

namespace kernfit::lowering {
namespace {

/// A longer formula is stored, so that no kernel grows without bound and no work is repeated very often.
constexpr std::int64_t kLargestCost = 64;

/// Of a tensor of sizes, whose elements stay expressions so that extents can be made from them.
constexpr std::int64_t kMostListedSizes = 64;

/// Of those that a generated kernel computes. Views cost nothing, so there may be any number.
constexpr std::size_t kMostNamedNodes = 40;

/// Inference gave a parameter that depends on the data its value at capacity, and most operators can take no
/// other.
void require_fixed_parameters(const Lowering& lowering, const ops::Operator& entry) {
  const Node& node = lowering.node();
  for (std::size_t input = 0; input < std::min<std::size_t>(node.inputs.size(), 32); ++input) {
    if (((entry.parameters & ~entry.open_parameters) >> input & 1U) == 0 || !node.has_input(input) ||
        !lowering.input(input).values_vary())
      continue;
    const HostTensor& assumed = lowering.data(input);
    for (std::int64_t i = 0; const Expr& element : lowering.value(input).elements())
      lowering.network().require_equal(element, expr::element_of(assumed, i++),
                                       "a parameter of it depends on the data");
  }
}

}  // namespace

Value Scope::value_of(const std::string& name, const Graph& graph) {
  if (const auto found = values.find(name); found != values.end()) return found->second;
  if (blocked.contains(name)) throw Blocked{};
  if (failures.contains(name)) throw Mismatch(failures[name]);
  const Tensor& tensor = graph.tensor(name);
  if (tensor.values && !tensor.formulas.empty() && !is_inference)
    return values[name] = Value::listed(tensor.values->dtype, tensor.values->shape, tensor.formulas);
  if (tensor.values && (tensor.constant || is_inference)) {
    const HostTensor& data = *tensor.values;
    return values[name] = data.elements() == 1
                              ? Value::filled(data.dtype, data.shape, expr::element_of(data, 0))
                              : network.add_constant(data);
  }
  if (!tensor.fault.empty()) throw Mismatch(tensor.fault);
  if (!tensor.load || !tensor.shape || is_inference)
    throw Mismatch(fmt::format("nothing that can be built gives the value '{}'", printable(name)));
  // Loading says what is wrong with a type that is not supported.
  const std::optional<DType> dtype = dtype_of(tensor.type);
  values[name] = network.add_storage(Network::Storage::Kind::Constant, dtype ? *dtype : tensor.load().dtype,
                                     *tensor.shape);
  network.storages.back().load = tensor.load;
  return values[name];
}

void Scope::lower_node(const Node& node, const Graph& graph) {
  for (const std::string& input : node.inputs) {
    if (blocked.contains(input)) throw Blocked{};
  }
  for (const std::string& output : node.outputs) {
    if (const std::string& fault = graph.tensor(output).fault; !fault.empty()) throw Mismatch(fault);
  }
  if (node.outputs.size() == 1 && !graph.tensor(node.outputs[0]).formulas.empty() && !is_inference) return;
  const ops::Operator& entry = ops::operator_for(node.op);
  Lowering lowering(node, graph, *this);
  const StorageId first_new = network.storages.size();
  name_nodes(node.inputs);
  if (!graph.is_folded(node)) network.current_nodes.push_back(node.describe());
  try {
    const auto is_declared = [&](const std::string& output) { return graph.tensor(output).is_declared; };
    // An operator that is expanded stays only where that needed what is not known.
    if (!entry.lower || std::ranges::any_of(node.outputs, is_declared)) throw NotKnown{};
    if (lowering.is_open() && !lowering.has_rule_for_ranges()) require_fixed_parameters(lowering, entry);
    entry.lower(lowering);
  } catch (const NotKnown&) {
    throw Mismatch(
        "a shape or a parameter of it is only known at run time; give the inputs that decide it with "
        "--input");
  } catch (const std::out_of_range&) {
    throw Mismatch("an operand has too few axes or values");
  }
  for (const std::string& output : node.outputs) {
    const auto value = values.find(output);
    if (value != values.end() && (value->second.formula || value->second.storage < first_new))
      pending_nodes[output] = network.current_nodes;
  }
}

void Scope::name_nodes(std::span<const std::string> read) {
  std::vector<std::string>& nodes = network.current_nodes;
  nodes.clear();
  for (const std::string& value : read) {
    const auto pending = pending_nodes.find(value);
    if (pending == pending_nodes.end()) continue;
    std::ranges::copy_if(pending->second, std::back_inserter(nodes), [&](const std::string& node) {
      return nodes.size() < kMostNamedNodes && std::ranges::count(nodes, node) == 0;
    });
  }
}

Value Lowering::open_value(std::size_t input) const {
  expect(node().has_input(input), "its input {} is missing", input);
  return scope_.value_of(node().inputs[input], graph());
}

Value Lowering::value(std::size_t input) const {
  Value found = open_value(input);
  if (has_rule_for_ranges()) return found.with({});
  expect(!network().has_ranges(found), "it takes no range of sizes there; --also-shape adds fixed ones");
  expect(found.extents.empty(), "the size of its input depends on the data");
  return found;
}

bool Lowering::has_rule_for_ranges() const {
  return !graph().ranges.empty() && ops::operator_for(node().op).ranges &&
         !graph().tensor(node().outputs.front()).bounded;
}

bool Lowering::is_open() const {
  return !scope_.is_inference && std::ranges::any_of(node().inputs, [&](const std::string& name) {
    return graph().tensor(name).bounded || graph().tensor(name).is_ranged();
  });
}

Index Lowering::open_operand(std::string_view attribute, std::size_t input) const {
  const Shape at_capacity = operand(attribute, input).value_or(Shape{});
  if (node().has_input(input) && this->input(input).values_vary())
    return value(input).as(DType::I64).elements();
  return {at_capacity.begin(), at_capacity.end()};
}

const Shape& Lowering::output_shape(std::size_t output) const {
  const std::optional<Shape>& shape = graph().tensor(node().outputs.at(output)).shape;
  if (!shape) throw NotKnown{};
  return *shape;
}

DType Lowering::output_dtype(std::size_t output) const {
  const int type = graph().tensor(node().outputs.at(output)).type;
  // Inference gives no type where it cannot give a shape.
  if (type == kUnknownType) throw NotKnown{};
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) throw Mismatch(type_name(type) + " is not supported");
  return *dtype;
}

void Lowering::give(const Value& result, std::size_t output) const {
  if (!has_output(output)) return;
  expect(product(result.shape()) == product(output_shape(output)),
         "its output's shape does not follow from its inputs");
  const std::int64_t elements = product(result.shape());
  require_indexable("tensor", {elements});
  expect(result.shape() == output_shape(output) || result.extents.empty(),
         "the size of its input depends on the data");
  Value shaped = result.shape() == output_shape(output) ? result : result.reshaped(output_shape(output));
  const Tensor& tensor = graph().tensor(node().outputs[output]);
  if (has_rule_for_ranges()) shaped.extents = extents_from(tensor.sizes());
  if (tensor.bounded && tensor.values && elements > 0 && elements <= kMostListedSizes &&
      shaped.extents.empty()) {
    scope_.values[node().outputs[output]] = Value::listed(shaped.dtype, shaped.shape(), shaped.elements());
    return;
  }
  // A small constant is stored, so that it is computed once, on the host and in its own type.
  const bool folds = is_folded() && elements <= kMostFoldedElements &&
                     !scope_.read_once.contains(node().outputs[output]) &&
                     (shaped.formula ? shaped.cost > 0 : shaped.stored != shaped.dtype);
  scope_.values[node().outputs[output]] =
      folds || shaped.cost > kLargestCost ? network().compute_packed(shaped, shaped.dtype) : shaped;
}

void Lowering::give(Element element, Extents extents) const {
  give(Value::computed(output_dtype(), output_shape(), std::move(element), cost()).with(std::move(extents)));
}

std::int64_t Lowering::cost() const {
  std::int64_t total = 1;
  for (const std::string& input : node().inputs) {
    if (const auto found = scope_.values.find(input); found != scope_.values.end())
      total += found->second.cost;
  }
  return total;
}

}  // namespace kernfit::lowering
