#include "interop/t1/expression.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "interop/t1/syntax.h"

namespace kernfit::python {
namespace {

using Kind = Node::Kind;

/// Gives every name its slot.
struct Resolver {
  void resolve(Node& node) {
    if (node.kind == Kind::Name) return resolve_name(node);
    if (node.kind != Kind::Comprehension) {
      for (Node& child : node.children) resolve(child);
      return;
    }
    const std::size_t outer = locals.size();
    for (Node& clause : std::span(node.children).subspan(1)) {
      resolve(clause);
      if (clause.kind == Kind::For) locals.push_back(clause.name);
    }
    resolve(node.children[0]);
    locals.resize(outer);
  }

  void resolve_name(Node& node) {
    if (const auto local = std::find(locals.rbegin(), locals.rend(), node.name); local != locals.rend()) {
      node.kind = Kind::Local;
      node.slot = static_cast<std::size_t>(locals.rend() - local - 1);
      return;
    }
    node.slot = static_cast<std::size_t>(std::ranges::find(names, node.name) - names.begin());
    if (node.slot == names.size()) {
      const std::string hint =
          names.empty() ? "a string needs quotes" : suggest(node.name, {names.begin(), names.end()});
      fail_at(node.column, fmt::format("unknown name '{}'; {}", printable(node.name), hint));
    }
    reads.insert(node.slot);
  }

  std::span<const std::string> names;
  std::vector<std::string_view> locals;
  std::set<std::size_t> reads;
};

class Evaluator {
 public:
  Evaluator(std::span<const Value> values, Fuel& fuel) : values_(values), fuel_(fuel) {}

  Value of(const Node& node) {
    fuel_.burn();
    switch (node.kind) {
      case Kind::Name: return values_[node.slot];
      case Kind::Local: return locals_[node.slot];
      case Kind::Binary: {
        const Value left = of(node.children[0]);
        return apply(node.operators[0], left, of(node.children[1]), fuel_);
      }
      case Kind::Compare: return chain(node);
      case Kind::Not: return !of(node.children[0]).is_true();
      case Kind::And: return first_that_is(false, node);
      case Kind::Or: return first_that_is(true, node);
      case Kind::Choice: return of(node.children[of(node.children[1]).is_true() ? 0 : 2]);
      case Kind::Call: return node.function->call(children_of(node), fuel_);
      case Kind::Sequence: return Value(children_of(node));
      case Kind::Comprehension: {
        List list;
        comprehend(node, 1, list);
        return Value(std::move(list));
      }
      default: return node.literal;
    }
  }

 private:
  List children_of(const Node& node) { return mapped(node.children, std::bind_front(&Evaluator::of, this)); }

  bool chain(const Node& node) {
    Value left = of(node.children[0]);
    for (std::size_t i = 0; i < node.operators.size(); ++i) {
      Value right = of(node.children[i + 1]);
      if (!apply(node.operators[i], left, right, fuel_).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  /// The first child whose truth is as wanted, or else the last: Python's `and` and `or`.
  Value first_that_is(bool truth, const Node& node) {
    Value value;
    for (const Node& child : node.children) {
      value = of(child);
      if (value.is_true() == truth) break;
    }
    return value;
  }

  void comprehend(const Node& node, std::size_t clause, List& list) {
    if (clause == node.children.size()) return list.push_back(of(node.children[0]));
    const Value value = of(node.children[clause].children[0]);
    if (node.children[clause].kind == Kind::If) {
      if (value.is_true()) comprehend(node, clause + 1, list);
      return;
    }
    for (const Value& element : value.list()) {
      locals_.push_back(element);
      comprehend(node, clause + 1, list);
      locals_.pop_back();
    }
  }

  std::span<const Value> values_;
  Fuel& fuel_;
  List locals_;
};

}  // namespace

Expression::Expression(std::string_view text, std::span<const std::string> names) {
  Node root = parse(text);
  Resolver resolver{names};
  resolver.resolve(root);
  reads_.assign(resolver.reads.begin(), resolver.reads.end());
  root_ = std::make_shared<const Node>(std::move(root));
}

Value Expression::evaluate(std::span<const Value> values, Fuel& fuel) const {
  return Evaluator(values, fuel).of(*root_);
}

}  // namespace kernfit::python
