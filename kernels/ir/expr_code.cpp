#include "kernels/ir/expr_code.h"

#include <bit>
#include <map>

#include "core/arithmetic.h"

namespace kernfit::expr {

class Code::Builder {
 public:
  explicit Builder(Code& code) : code_(code) {}

  /// A block's values are not visible after it. `variables` are those of the loop that it is the body of.
  Block block(const Expr& result, std::int64_t trips, const std::vector<ValueId>& variables = {}) {
    scopes_.push_back({saturating_multiply(scopes_.empty() ? 1 : scopes_.back().trips, trips)});
    for (const ValueId id : variables) scopes_.back().by_node[&*code_.values_[id].expr] = id;
    const ValueId id = add(result);
    Block done{std::move(scopes_.back().statements), id};
    scopes_.pop_back();
    return done;
  }

 private:
  /// Equal for nodes that compute the same.
  using Key = std::tuple<Expr::Kind, DType, std::vector<ValueId>, Integer, std::uint64_t, std::string_view,
                         std::string_view>;
  struct Scope {
    std::int64_t trips = 1;
    std::vector<ValueId> statements;
    std::map<const Expr::Node*, ValueId> by_node;
    std::map<Key, ValueId> by_key;
  };

  template <class Map>
  const ValueId* find(Map Scope::* map, const auto& key) const {
    for (const Scope& scope : scopes_) {
      if (const auto found = (scope.*map).find(key); found != (scope.*map).end()) return &found->second;
    }
    return nullptr;
  }

  ValueId add(const Expr& x) {
    if (const ValueId* known = find(&Scope::by_node, &*x)) return *known;
    const ValueId id = x->kind >= Expr::Kind::IfElse ? add_statement(control_flow(x)) : add_plain(x);
    return scopes_.back().by_node[&*x] = id;
  }

  ValueId add_plain(const Expr& x) {
    Value value{x};
    for (const Expr& operand : x->operands) value.operands.push_back(add(operand));
    const Key key{x->kind,
                  x->type,
                  value.operands,
                  x->number.integer,
                  std::bit_cast<std::uint64_t>(x->number.real),
                  x->primitive.cuda,
                  x->name};
    if (const ValueId* known = find(&Scope::by_key, key)) return *known;
    // Constants and variables are visible in every block.
    if (x->operands.empty()) return scopes_.front().by_key[key] = add_value(std::move(value));
    if (x->kind == Expr::Kind::Load) {
      const auto [input, is_new] = inputs_.try_emplace(x->number.integer, code_.tensors_.size());
      if (is_new) code_.tensors_.push_back(static_cast<std::size_t>(input->first));
      value.input = input->second;
      code_.loads_.resize(code_.tensors_.size());
      code_.loads_[value.input] = saturating_add(code_.loads_[value.input], scopes_.back().trips);
    }
    return scopes_.back().by_key[key] = add_statement(std::move(value));
  }

  Value control_flow(const Expr& x) {
    const ValueId first = add(x->operands[0]);
    if (x->kind == Expr::Kind::IfElse)
      return {x, {first}, {block(x->operands[1], 1), block(x->operands[2], 1)}};
    const ValueId counter = add_value({x->operands[1]});
    const ValueId accumulator = add_value({x->operands[2]});
    return {x,
            {first, counter, accumulator, add(x->operands[4])},
            {block(x->operands[3], static_cast<std::int64_t>(x->number.integer), {counter, accumulator})}};
  }

  ValueId add_value(Value value) {
    code_.values_.push_back(std::move(value));
    return code_.values_.size() - 1;
  }

  ValueId add_statement(Value value) {
    code_.cost_ = saturating_add(code_.cost_, scopes_.back().trips);
    return scopes_.back().statements.emplace_back(add_value(std::move(value)));
  }

  Code& code_;
  std::vector<Scope> scopes_;
  std::map<Integer, std::size_t> inputs_;
};

Code::Code(const Expr& root) { body_ = Builder(*this).block(root, 1); }

bool Code::has_run_sizes() const {
  return std::ranges::any_of(values_,
                             [](const Value& value) { return run_size_index(value.expr).has_value(); });
}

}  // namespace kernfit::expr
