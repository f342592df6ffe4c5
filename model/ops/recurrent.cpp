// LSTM and GRU, unrolled. One matmul takes the inputs of all steps, and each step has one for its state.

#include <algorithm>

#include "core/text.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

constexpr std::int64_t kMostSteps = 4096;

/// One direction of a recurrent node. Its tensors have the steps or the directions first, whatever the
/// layout.
class Direction {
 public:
  Direction(Expansion& expansion, std::int64_t number, bool backwards)
      : e_(expansion), number_(number), backwards_(backwards), is_lstm_(e_.node().op == "LSTM") {
    const Name x = time_first(e_.in(0));
    const Shape shape = e_.shape_of(x);
    expect(shape.size() == 3 && e_.shape(2).size() == 3, "its input and its weights need three axes");
    steps_ = shape[0];
    batch_ = shape[1];
    width_ = e_.shape(2)[2];
    expect(steps_ >= 1 && steps_ <= kMostSteps, "it has {} steps, and takes from 1 to {}", steps_,
           kMostSteps);
    const std::int64_t all = (is_lstm_ ? 4 : 3) * width_;
    recurrence_ = e_.transpose(own(e_.in(2)));
    inputs_ = e_.op("MatMul", {x, e_.transpose(own(e_.in(1)))});
    if (e_.node().has_input(3)) {
      const Name biases = own(e_.in(3));
      const Name second = e_.slice(biases, 0, all, 2 * all);
      inputs_ = e_.add(inputs_, e_.slice(biases, 0, 0, all));
      resets_after() ? void(state_bias_ = second) : void(inputs_ = e_.add(inputs_, second));
    }
    hidden = initial(5);
    cell = is_lstm_ ? initial(6) : "";
  }

  /// The hidden state after each step, as [steps, 1, batch, width].
  Name run() {
    std::vector<Name> all(static_cast<std::size_t>(steps_));
    for (std::int64_t i = 0; i < steps_; ++i) {
      const std::int64_t step = backwards_ ? steps_ - 1 - i : i;
      const Name live = is_live(step);
      const auto kept = [&](const Name& next, const Name& otherwise) {
        return live.empty() ? next : e_.op("Where", {live, next, otherwise});
      };
      const Name before = cell;
      const Name input = e_.op("Gather", {inputs_, e_.reshape(e_.integer_tensor({step}), {})});
      const Name next = is_lstm_ ? lstm_step(input) : gru_step(input);
      hidden = kept(next, hidden);
      cell = is_lstm_ ? kept(cell, before) : "";
      all[static_cast<std::size_t>(step)] = e_.reshape(kept(hidden, e_.number(0)), {1, 1, batch_, width_});
    }
    return e_.concat(all, 0);
  }

  [[nodiscard]] Name time_first(const Name& value) const {
    return e_.node().integer("layout", 0) != 0 ? e_.transpose(value, {1, 0, 2}) : value;
  }

  // [batch, width].
  Name hidden;
  Name cell;

 private:
  [[nodiscard]] bool resets_after() const {
    return !is_lstm_ && e_.node().integer("linear_before_reset", 0) != 0;
  }
  Name own(const Name& value) {
    return e_.op("Gather", {value, e_.reshape(e_.integer_tensor({number_}), {})});
  }
  Name gate(const Name& gates, std::int64_t which) {
    return e_.slice(gates, -1, which * width_, (which + 1) * width_);
  }

  Name initial(std::size_t input) {
    if (e_.node().has_input(input)) return own(time_first(e_.in(input)));
    return e_.cast(e_.op("ConstantOfShape", {e_.integer_tensor({batch_, width_})}), e_.input(0).type);
  }

  /// Whether each sequence is long enough for this step; empty if all are.
  Name is_live(std::int64_t step) {
    if (!e_.node().has_input(4) ||
        (e_.input(4).constant && e_.input(4).values && std::ranges::min(e_.integers(4)) > step))
      return "";
    return e_.op("Greater", {e_.reshape(e_.in(4), {batch_, 1}), e_.integer_tensor({step})});
  }

  Name activated(std::size_t which, Name value) {
    const Node& node = e_.node();
    const std::string given = node.text("activations", "");
    const std::string name =
        given.empty()
            ? (which == 0 ? "sigmoid" : "tanh")
            : lower_case(
                  split(given, ',').at(static_cast<std::size_t>(number_) * (is_lstm_ ? 3 : 2) + which));
    expect(name == "sigmoid" || name == "tanh" || name == "relu", "its activation {} is not supported",
           printable(name));
    if (node.find("clip") != nullptr && which < 2)
      value = e_.op("Clip", {value, e_.number(-node.number("clip", 0)), e_.number(node.number("clip", 0))});
    return e_.op(name == "relu" ? "Relu" : (name == "tanh" ? "Tanh" : "Sigmoid"), {value});
  }

  /// The gates are input, output, forget and cell.
  Name lstm_step(const Name& input) {
    const Name gates = e_.add(e_.op("MatMul", {hidden, recurrence_}), input);
    const auto opened = [&](std::int64_t which) {
      const Name peephole = e_.node().has_input(7) ? e_.op("Mul", {cell, gate(own(e_.in(7)), which)}) : "";
      return activated(0, e_.add(gate(gates, which), peephole));
    };
    const Name admit = opened(0);
    const Name forget =
        e_.node().integer("input_forget", 0) != 0 ? e_.add(e_.op("Neg", {admit}), e_.number(1)) : opened(2);
    cell = e_.add(e_.op("Mul", {forget, cell}), e_.op("Mul", {admit, activated(1, gate(gates, 3))}));
    return e_.op("Mul", {opened(1), activated(2, cell)});
  }

  /// The gates are update, reset and hidden.
  Name gru_step(const Name& input) {
    const Name state = e_.add(
        e_.op("MatMul", {hidden, resets_after() ? recurrence_ : e_.slice(recurrence_, -1, 0, 2 * width_)}),
        state_bias_);
    const Name update = activated(0, e_.add(gate(state, 0), gate(input, 0)));
    const Name reset = activated(0, e_.add(gate(state, 1), gate(input, 1)));
    const Name remembered = resets_after()
                                ? e_.op("Mul", {reset, gate(state, 2)})
                                : e_.op("MatMul", {e_.op("Mul", {reset, hidden}), gate(recurrence_, 2)});
    const Name candidate = activated(1, e_.add(remembered, gate(input, 2)));
    return e_.add(candidate, e_.op("Mul", {update, e_.op("Sub", {hidden, candidate})}));
  }

  Expansion& e_;
  std::int64_t number_;
  bool backwards_;
  bool is_lstm_;
  std::int64_t steps_ = 0;
  std::int64_t batch_ = 0;
  std::int64_t width_ = 0;
  /// [steps, batch, gates], with the biases.
  Name inputs_;
  Name recurrence_;
  Name state_bias_;
};

void recurrent(Expansion& e) {
  const std::string direction = e.node().text("direction", "forward");
  expect(direction == "forward" || direction == "reverse" || direction == "bidirectional",
         "its direction is unknown");
  const bool batch_first = e.node().integer("layout", 0) != 0;
  std::array<std::vector<Name>, 3> outputs;
  for (std::int64_t number = 0; number < (direction == "bidirectional" ? 2 : 1); ++number) {
    Direction one(e, number, number == 1 || direction == "reverse");
    outputs[0].push_back(one.run());
    const auto stacked = [&](const Name& state) {
      return one.time_first(e.op("Unsqueeze", {state}, {{"axes", {{0}}}}));
    };
    outputs[1].push_back(stacked(one.hidden));
    if (!one.cell.empty()) outputs[2].push_back(stacked(one.cell));
  }
  e.give(e.transpose(e.concat(outputs[0], 1), batch_first ? Shape{2, 0, 1, 3} : Shape{}));
  for (std::size_t i = 1; i < outputs.size() && !outputs.at(i).empty(); ++i)
    e.give(e.concat(outputs.at(i), batch_first ? 1 : 0), i);
}

}  // namespace

void add_recurrent(Registry& registry) {
  registry.add({{"LSTM", {.expand = recurrent}}, {"GRU", {.expand = recurrent}}});
}

}  // namespace kernfit::ops
