#include "model/lowering/lowering.h"

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ops/workload_keys.h"
#include "model/ops/registry.h"

namespace kernfit::lowering {
namespace {

/// A longer formula is stored, so that no kernel grows without bound and no work is repeated very often.
constexpr std::int64_t kLargestCost = 64;

}  // namespace

Value Scope::value_of(const std::string& name, const Graph& graph) {
  if (const auto found = values.find(name); found != values.end()) return found->second;
  if (failures.contains(name)) throw Mismatch(failures[name]);
  const Tensor& tensor = graph.tensor(name);
  if (tensor.values && (tensor.constant || is_inference)) {
    const HostTensor& data = *tensor.values;
    return values[name] = data.elements() == 1
                              ? Value::filled(data.dtype, data.shape, expr::element_of(data, 0))
                              : network.add_constant(data);
  }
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
  const auto& lower = ops::operator_for(node.op).lower;
  if (!lower)
    throw Mismatch(fmt::format("{} is not folded on constants; simplify the model first", node.describe()));
  Lowering lowering(node, graph, *this);
  try {
    lower(lowering);
  } catch (const NotKnown&) {
    throw Mismatch(
        "a shape or a parameter of it is only known at run time; give the inputs that decide it with "
        "--input");
  } catch (const std::out_of_range&) {
    throw Mismatch("an operand has too few axes or values");
  }
}

Value Lowering::open_value(std::size_t input) const {
  expect(node().has_input(input), "its input {} is missing", input);
  return scope_.value_of(node().inputs[input], graph());
}

Value Lowering::value(std::size_t input) const {
  Value found = open_value(input);
  expect(!found.count, "the size of its input depends on the data");
  return found;
}

const Shape& Lowering::output_shape(std::size_t output) const {
  const std::optional<Shape>& shape = graph().tensor(node().outputs.at(output)).shape;
  if (!shape) throw NotKnown{};
  return *shape;
}

DType Lowering::output_dtype(std::size_t output) const {
  const int type = graph().tensor(node().outputs.at(output)).type;
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) throw Mismatch(fmt::format("ONNX's element type {} is not supported", type));
  return *dtype;
}

void Lowering::give(const Value& result, std::size_t output) const {
  if (!has_output(output)) return;
  expect(product(result.shape()) == product(output_shape(output)),
         "its output's shape does not follow from its inputs");
  const std::int64_t elements = product(result.shape());
  require_indexable("tensor", {elements});
  const Value shaped =
      result.shape() == output_shape(output) ? result : result.reshaped(output_shape(output));
  // A small constant is stored, so that it is computed once, on the host and in its own type.
  const bool folds = is_folded() && elements <= kMostFoldedElements &&
                     !scope_.read_once.contains(node().outputs[output]) &&
                     (shaped.formula ? shaped.cost > 0 : shaped.stored != shaped.dtype);
  scope_.values[node().outputs[output]] =
      folds || shaped.cost > kLargestCost ? network().compute(shaped) : shaped;
}

void Lowering::give(Element element, std::optional<Value::Count> count) const {
  Value result = Value::computed(output_dtype(), output_shape(), std::move(element), cost());
  result.count = count;
  give(result);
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
