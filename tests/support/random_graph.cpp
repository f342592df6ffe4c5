#include "tests/support/random_graph.h"

#include <fmt/format.h>

#include <cmath>

#include "core/files.h"
#include "core/text.h"
#include "kernels/ir/expr_code.h"
#include "model/lowering/lower_model.h"

namespace kernfit::test {
namespace {

constexpr std::int64_t kElements = 96;
constexpr int kNodes = 80;

using Names = std::vector<std::string>;
const Names kSelections = {"Max", "Min", "Relu"};
const Names kOnIntegers = {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Neg", "Abs", "Sign", "Max", "Min"};
/// These magnify an operand's error little, so their operands may have one.
const Names kSmooth = {"Add",       "Sub",     "Mul",  "Mean", "Neg",       "Abs",
                       "Tanh",      "Sigmoid", "Erf",  "Gelu", "Softplus",  "Softsign",
                       "LeakyRelu", "Elu",     "Selu", "Mish", "HardSwish", "HardSigmoid"};
const Names kSensitive = {"Div", "Pow", "Sqrt",  "Reciprocal", "Exp",   "Log",
                          "Sin", "Cos", "Floor", "Ceil",       "Round", "Sign"};
const Names kComparisons = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"};
const Names kLogic = {"And", "Or", "Xor", "Not"};
const Names kBinary = {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Mean", "And", "Or", "Xor"};

DType dtype(int type) { return dtype_of(type).value_or(DType::F32); }
std::string name_of(std::size_t value) { return fmt::format("v{}", value); }

double rounding_error(int type) { return type == kBfloat16 ? 0x1p-8 : type == kFloat16 ? 0x1p-11 : 0x1p-23; }

bool agree(expr::Number found, expr::Number wanted, double allowed) {
  return found.integer == wanted.integer &&
         (found.real == wanted.real || std::abs(found.real - wanted.real) <= allowed ||
          (std::isnan(found.real) && std::isnan(wanted.real)));
}

}  // namespace

RandomGraph::RandomGraph(int type)
    : dice_(static_cast<std::uint64_t>(
          100 * parse_integer(environment("KERNFIT_PROPERTY_ROUND")).value_or(0) + type)) {
  for (int leaf = 0; leaf < 4; ++leaf) add_leaf(type);
  for (const int other : kTypes) add("Cast", other, {0}, true, {{"to", {{static_cast<double>(other)}}}});
  for (int node = 0; node < kNodes; ++node) add_random_node(type);
  // One output for each type keeps the kernels few.
  for (const int each : kTypes) {
    Node joined{"Concat", "", {}, {fmt::format("all{}", each)}};
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (values_[i].type != each) continue;
      values_[i].output = graph_.outputs.size();
      values_[i].first = std::ssize(joined.inputs) * kElements;
      joined.inputs.push_back(name_of(i));
    }
    graph_.outputs.push_back(joined.outputs[0]);
    graph_.nodes.push_back(std::move(joined));
  }
}

/// The first leaf has the values at which casts go wrong.
void RandomGraph::add_leaf(int type) {
  const std::vector<double> hard = {0,           -0.0,       0.5,      -0.5,      2.5,        255.9,
                                    256,         -129,       65519,    65520,     0x1p24 + 1, 0x1p31,
                                    -0x1p31 - 1, 0x1p53 + 2, 0x1p63,   -0x1p63,   0x1p64,     1e30,
                                    -1e300,      3e-8,       HUGE_VAL, -HUGE_VAL, NAN};
  HostTensor& data = inputs_.emplace_back(HostTensor{dtype(type), {kElements}});
  for (std::int64_t i = 0; i < kElements; ++i) {
    if (is_floating(type)) {
      data.append(values_.empty() && i < std::ssize(hard)
                      ? hard[static_cast<std::size_t>(i)]
                      : static_cast<double>(dice_.between(-4'000'000, 4'000'000)) / 1e6);
      continue;
    }
    const std::uint64_t top = std::uint64_t{1} << (8 * size_of(data.dtype) - 1);
    const auto small = static_cast<std::uint64_t>(type == kBool ? dice_.between(0, 1) : dice_.between(-3, 3));
    const auto medium = static_cast<std::uint64_t>(dice_.between(-99, 99));
    const std::uint64_t bits =
        type == kBool ? small
                      : dice_.one_of(std::vector{small, medium, top, ~top, medium * 0x9e3779b97f4a7c15});
    data.bytes.append(reinterpret_cast<const char*>(&bits), static_cast<std::size_t>(size_of(data.dtype)));
  }
  graph_.inputs.push_back({name_of(values_.size()), type, {{{kElements}}}});
  values_.push_back({"leaf", type});
}

std::size_t RandomGraph::pick(int type, bool exact) {
  std::vector<std::size_t> fitting;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (values_[i].type == type && (values_[i].exact || !exact) && values_[i].depth < 3) fitting.push_back(i);
  }
  return dice_.one_of(fitting);
}

std::size_t RandomGraph::add(const std::string& op, int type, std::vector<std::size_t> operands, bool exact,
                             decltype(Node::attributes) attributes) {
  Node& node = graph_.nodes.emplace_back(Node{op, "", {}, {name_of(values_.size())}, std::move(attributes)});
  int depth = 0;
  for (const std::size_t operand : operands) {
    node.inputs.push_back(name_of(operand));
    exact = exact && values_[operand].exact;
    depth = std::max(depth, values_[operand].depth + 1);
  }
  values_.push_back({op, type, std::move(operands), exact, depth});
  return values_.size() - 1;
}

void RandomGraph::add_random_node(int type) {
  const int kind = dice_.between(0, 9);
  if (kind == 0) {
    add("Cast", type, {pick(dice_.one_of(std::vector(kTypes.begin(), kTypes.end())), true)}, true,
        {{"to", {{static_cast<double>(type)}}}});
  } else if (kind == 1 && type != kBool) {
    const std::size_t holds =
        add(dice_.one_of(kComparisons), kBool, {pick(type, true), pick(type, true)}, true);
    add("Where", type, {holds, pick(type, false), pick(type, false)}, true);
  } else {
    const Names& on_reals = kind == 2 ? kSelections : kind < 6 ? kSensitive : kSmooth;
    const Names& ops = type == kBool ? kLogic : is_floating(type) ? on_reals : kOnIntegers;
    const std::string op = dice_.one_of(ops);
    std::vector<std::size_t> operands(std::ranges::count(kBinary, op) > 0 ? 2 : 1);
    for (std::size_t& operand : operands) operand = pick(type, &ops == &kSensitive);
    add(op, type, operands, &ops != &kSensitive && &ops != &kSmooth,
        {{"fmod", {{static_cast<double>(dice_.between(0, 1))}}}});
  }
}

Graph RandomGraph::on_constants() const {
  Graph graph = graph_;
  std::map<std::string, HostTensor> constants;
  for (std::size_t i = 0; i < inputs_.size(); ++i) constants[name_of(i)] = inputs_[i];
  lowering::bind_constants(graph, constants);
  return graph;
}

std::string RandomGraph::disagreement(const std::vector<HostTensor>& folded,
                                      const std::vector<HostTensor>& computed) const {
  std::size_t compared = 0;
  for (std::int64_t i = 0; i < kElements; ++i) {
    std::vector<double> magnitudes;
    for (const Value& value : values_) {
      const expr::Number wanted = expr::element_of(folded.at(value.output), value.first + i)->number;
      const expr::Number found = expr::element_of(computed.at(value.output), value.first + i)->number;
      double& magnitude = magnitudes.emplace_back(1 + std::abs(wanted.real));
      for (const std::size_t operand :
           std::span(value.operands).first(value.exact ? 0 : value.operands.size()))
        magnitude = value.op == "Mul" ? magnitude * magnitudes[operand] : magnitude + magnitudes[operand];
      // Past f16's range, the host has infinities where a kernel still has FP32.
      if (!value.exact && !(magnitude < 6e4)) continue;
      ++compared;
      const double allowed = value.exact ? 0 : 8 * rounding_error(value.type) * magnitude;
      if (agree(found, wanted, allowed)) continue;
      return fmt::format("element {} of value {}, {} of {}, in type {}: folded {} {}, computed {} {}", i,
                         magnitudes.size() - 1, value.op, fmt::join(value.operands, ", "), value.type,
                         wanted.integer, wanted.real, found.integer, found.real);
    }
  }
  return 3 * compared > 2 * values_.size() * kElements ? "" : "too few values were in range";
}

}  // namespace kernfit::test
