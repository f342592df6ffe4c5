#include "model/lowering/lowering.h"

#include "core/arithmetic.h"
#include "core/text.h"

namespace kernfit::lowering {
namespace {

/// A longer formula is stored, so that no kernel grows without bound and no work is repeated very often.
constexpr std::int64_t kLargestCost = 64;

}  // namespace

const Lowerers& all_lowerers() {
  static const Lowerers lowerers = [] {
    Lowerers all = {{"Resize", lower_resize}, {"Upsample", lower_resize}, {"TopK", lower_top_k}};
    for (const char* op : {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"})
      all[op] = lower_pool;
    add_elementwise(all);
    add_movements(all);
    add_reductions(all);
    return all;
  }();
  return lowerers;
}

Value Scope::value_of(const std::string& name, const Graph& graph) {
  if (const auto found = values.find(name); found != values.end()) return found->second;
  if (std::optional<HostTensor> data = constants.evaluate(name, graph)) {
    return values[name] = data->elements() == 1 ? Value::filled(data->dtype, data->shape, data->at(0))
                                                : network.add_constant(std::move(*data));
  }
  if (const Node* node = constants.producer(name)) lower_node(*node, graph);
  expect(values.contains(name),
         fmt::format("nothing that can be built gives the value '{}'", printable(name)));
  return values[name];
}

void Scope::lower_node(const Node& node, const Graph& graph) {
  const auto lowerer = all_lowerers().find(node.op);
  expect(lowerer != all_lowerers().end(),
         fmt::format("the operator {} is not supported", printable(node.op)));
  Lowering lowering(node, graph, *this);
  try {
    lowerer->second(lowering);
  } catch (const NotKnown&) {
    throw Mismatch(
        "a shape or a parameter of it is only known at run time; give the inputs that decide it with "
        "--input");
  } catch (const std::out_of_range&) {
    throw Mismatch("an operand has too few axes or values");
  }
}

Value Lowering::open_value(std::size_t input) const {
  expect(node().has_input(input), fmt::format("its input {} is missing", input));
  return scope_.value_of(node().inputs[input], graph_);
}

Value Lowering::value(std::size_t input) const {
  Value found = open_value(input);
  expect(!found.count, "the size of its input depends on the data");
  return found;
}

const Shape& Lowering::output_shape(std::size_t output) const {
  const std::optional<Shape>& shape = graph_.tensor(node().outputs.at(output)).shape;
  if (!shape) throw NotKnown{};
  return *shape;
}

DType Lowering::output_dtype(std::size_t output) const {
  const int type = graph_.tensor(node().outputs.at(output)).type;
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) throw Mismatch(fmt::format("ONNX's element type {} is not supported", type));
  return *dtype;
}

void Lowering::give(const Value& result, std::size_t output) const {
  if (!has_output(output)) return;
  expect(product(result.shape()) == product(output_shape(output)),
         "its output's shape does not follow from its inputs");
  const Value shaped =
      result.shape() == output_shape(output) ? result : result.reshaped(output_shape(output));
  scope_.values[node().outputs[output]] = shaped.cost > kLargestCost ? network().compute(shaped) : shaped;
}

void Lowering::give(ElementCode element, std::optional<Value::Count> count) const {
  std::int64_t cost = 1;
  for (const std::string& input : node().inputs) {
    if (const auto found = scope_.values.find(input); found != scope_.values.end())
      cost += found->second.cost;
  }
  Value result = Value::computed(output_dtype(), output_shape(), std::move(element), cost);
  result.count = count;
  give(result);
}

}  // namespace kernfit::lowering
