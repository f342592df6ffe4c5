// Einsum as transposes, sums and matrix products, taking its operands from left to right.

#include <algorithm>
#include <cctype>

#include "core/arithmetic.h"
#include "core/text.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

/// A value with a label for each axis. Those of an ellipsis are the characters from 1 on, counted from its
/// end.
struct Term {
  Name value;
  std::string labels;
};

std::string ellipsis_labels(std::size_t count) {
  std::string labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

std::string with_ellipsis(std::string labels, std::size_t axes) {
  const std::size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  expect(std::ranges::all_of(labels, [](unsigned char label) { return std::isalpha(label) != 0; }),
         "its equation is not valid");
  return dots == std::string::npos ? labels : labels.insert(dots, ellipsis_labels(axes));
}

/// Those of `labels` that are in `others`, or else those that are not.
std::string filtered(std::string labels, const std::string& others, bool are_in) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != std::string::npos) != are_in; });
  return labels;
}

class Einsum {
 public:
  explicit Einsum(Expansion& expansion) : e_(expansion) {}

  void expand() {
    std::string equation = e_.node().text("equation", "");
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow);
    const std::vector<std::string_view> parts = split(left, ',');
    expect(parts.size() == e_.node().inputs.size(), "its equation is for another number of inputs");
    std::vector<Term> terms;
    terms.reserve(parts.size());
    for (const std::string_view part : parts) terms.push_back(operand(terms.size(), std::string(part)));
    const std::string output = with_ellipsis(
        arrow != std::string::npos ? equation.substr(arrow + 2) : implied_output(left), ellipsis_);
    Term result = terms[0];
    for (std::size_t next = 1; next < terms.size(); ++next) {
      std::string needed = output;
      for (const Term& later : std::span(terms).subspan(next + 1)) needed += later.labels;
      result = contracted(summed(result, needed + terms[next].labels),
                          summed(terms[next], needed + result.labels), needed);
    }
    result = summed(result, output);
    e_.give(e_.reshape(arranged(result, filtered(output, result.labels, true)), sizes_of(output)));
  }

 private:
  /// The ellipsis, and the letters that occur once, in the order of their codes.
  static std::string implied_output(const std::string& inputs) {
    std::string once = inputs;
    std::erase_if(once, [&](char label) {
      return label == ',' || label == '.' || std::ranges::count(inputs, label) > 1;
    });
    std::ranges::sort(once);
    return "..." + once;
  }

  [[nodiscard]] Shape sizes_of(const std::string& labels) const {
    return mapped(labels, [&](char label) {
      expect(sizes_.contains(label), "its output has a label that no input has");
      return sizes_.at(label);
    });
  }

  Name arranged(const Term& term, const std::string& labels) {
    return e_.transpose(term.value, mapped(labels, [&](char label) {
                          return static_cast<std::int64_t>(term.labels.find(label));
                        }));
  }

  /// Without its axes of size 1, which broadcast, and with each label once.
  Term operand(std::size_t input, const std::string& part) {
    const Shape shape = e_.shape(input);
    const std::size_t letters = with_ellipsis(part, 0).size();
    const std::size_t hidden = shape.size() - std::min(letters, shape.size());
    const std::string labels = with_ellipsis(part, hidden);
    expect(labels.size() == shape.size(), "its equation does not suit the rank of its input {}", input);
    ellipsis_ = std::max(ellipsis_, hidden);
    Term term;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t& size = sizes_.try_emplace(labels[axis], 1).first->second;
      size = broadcast({size}, {shape[axis]})[0];
      if (shape[axis] != 1) term.labels += labels[axis];
    }
    term.value = e_.reshape(e_.in(input), sizes_of(term.labels));
    for (const char label : std::string(term.labels)) {
      while (std::ranges::count(term.labels, label) > 1)
        term = diagonal(term, term.labels.find(label), term.labels.rfind(label));
    }
    return term;
  }

  Term diagonal(const Term& term, std::size_t first, std::size_t second) {
    Shape order = counting_to(term.labels.size());
    std::erase_if(order, [&](std::size_t axis) { return axis == first || axis == second; });
    std::string labels;
    for (const std::int64_t axis : order) labels += term.labels[static_cast<std::size_t>(axis)];
    order.insert(order.end(), {static_cast<std::int64_t>(first), static_cast<std::int64_t>(second)});
    const std::int64_t side = sizes_.at(term.labels[first]);
    Shape shape = sizes_of(labels);
    shape.push_back(side * side);
    return {e_.slice(e_.reshape(e_.transpose(term.value, order), shape), -1, 0, side * side, side + 1),
            labels + term.labels[first]};
  }

  /// Over the axes that are not needed.
  Term summed(const Term& term, const std::string& needed) {
    const Shape axes = mapped(filtered(term.labels, needed, false),
                              [&](char label) { return static_cast<std::int64_t>(term.labels.find(label)); });
    if (axes.empty()) return term;
    return {e_.op("ReduceSum", {term.value}, {{"axes", integers_attribute(axes)}, {"keepdims", {{0}}}}),
            filtered(term.labels, needed, true)};
  }

  Term contracted(const Term& left, const Term& right, const std::string& needed) {
    const std::string shared = filtered(left.labels, right.labels, true);
    const std::string batch = filtered(shared, needed, true);
    const std::string inner = filtered(shared, needed, false);
    const std::string rows = filtered(left.labels, shared, false);
    const std::string columns = filtered(right.labels, shared, false);
    const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
      return e_.reshape(arranged(term, batch + down + across),
                        {product(sizes_of(batch)), product(sizes_of(down)), product(sizes_of(across))});
    };
    const Name result = e_.op("MatMul", {matrices(left, rows, inner), matrices(right, inner, columns)});
    return {e_.reshape(result, sizes_of(batch + rows + columns)), batch + rows + columns};
  }

  Expansion& e_;
  std::map<char, std::int64_t> sizes_;
  std::size_t ellipsis_ = 0;
};

}  // namespace

void add_einsum(Registry& registry) {
  registry.add({{"Einsum", {.expand = [](Expansion& e) { Einsum(e).expand(); }}}});
}

}  // namespace kernfit::ops
