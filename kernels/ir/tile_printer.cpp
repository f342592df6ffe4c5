#include "kernels/ir/tile_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/ranges.h"
#include "kernels/ir/expr_code.h"

namespace kernfit::expr {
namespace {

using Kind = Expr::Kind;
/// Some of a tile's elements, by number.
using Lanes = std::vector<std::size_t>;

/// A value in one lane. An I32 has an affine form, and any other has code.
struct Scalar {
  std::string code;
  Affine affine;
  Range range;
};

bool is_narrow(DType type) { return is_real(type) && size_of(type) < 4; }

Range range_of_type(DType type) {
  return is_integer(type) ? Range{lowest(type)->number.integer, highest(type)->number.integer} : Range{0, 1};
}

/// The accesses of one block to one tensor, at one base plus these constants.
struct Accesses {
  DType type = DType::F32;
  std::string tensor;
  Affine base;
  std::string base_name;
  /// The variable that is loaded, or the value that is stored.
  std::map<std::int64_t, std::string> elements;
  /// For loads: where among the block's lines they go.
  std::size_t line = 0;
};

class TilePrinter {
 public:
  TilePrinter(std::span<const std::size_t> tensors, std::span<const TileVariable> variables,
              std::span<const Affine> elements)
      : tensors_(tensors), algebra_([this](const std::string& value) { return declare(DType::I32, value); }) {
    std::map<std::string, Affine> known;
    for (const auto& [name, count] : variables) known[name] = algebra_.variable(name, {0, count - 1});
    for (const Affine& element : elements) {
      Affine& own = elements_.emplace_back(Affine{{}, element.constant});
      for (const auto& [name, coefficient] : element.terms)
        own = algebra_.sum(own, known.at(name), coefficient);
    }
  }

  PrintedTile print(const Expr& value, const Expr& position) {
    Lanes lanes(elements_.size());
    std::iota(lanes.begin(), lanes.end(), 0);
    // A store to 16 bits rounds by itself.
    const bool is_rounding =
        value->kind == Kind::Cast && is_narrow(value->type) && value->operands[0]->type == DType::F32;
    const Expr& stored = is_rounding ? value->operands[0] : value;
    open({stored, position}, lanes);
    evaluate(stored, lanes);
    evaluate(position, lanes);
    std::map<std::string, Accesses> stores;
    for (const std::size_t lane : lanes) {
      const Affine at = get(position, lane).affine;
      group_of(stores, value->type, "output", at).elements[at.constant] = code_of(stored, lane);
    }
    for (const auto& entry : stores) add_line(store_lines(entry.second));
    return {close(), accesses_};
  }

 private:
  struct Scope {
    std::vector<std::string> lines;
    std::map<std::pair<const Expr::Node*, std::size_t>, Scalar> values;
    /// By declaration, and by the name of a condition that a branch around it has decided.
    std::map<std::string, std::string> names;
    std::map<std::string, Accesses> loads;
    /// The IfElse nodes that it is going to need, and for which lanes. Their conditions have no control flow.
    std::vector<std::pair<Expr, Lanes>> branches;
  };

  [[nodiscard]] std::string indent() const { return std::string(2 * scopes_.size() + 2, ' '); }
  void add_line(const std::string& text) { scopes_.back().lines.push_back(text); }
  void add_statement(const std::string& text) { add_line(indent() + text + "\n"); }
  std::string fresh_name() { return fmt::format("v{}", names_++); }

  template <class Map>
  const Map::mapped_type* find(Map Scope::* map, const Map::key_type& key) const {
    for (const Scope& scope : scopes_) {
      if (const auto found = (scope.*map).find(key); found != (scope.*map).end()) return &found->second;
    }
    return nullptr;
  }

  std::string declare(DType type, const std::string& value) {
    const std::string key = fmt::format("{} {}", cuda_type(type), value);
    if (const std::string* known = find(&Scope::names, key)) return *known;
    const std::string name = fresh_name();
    add_statement(fmt::format("const {} {} = {};", cuda_type(type), name, value));
    return scopes_.back().names[key] = name;
  }

  /// Whether `x` has control flow.
  bool list_branches(const Expr& x, const Lanes& lanes, std::map<const Expr::Node*, bool>& seen) {
    if (const auto found = seen.find(&*x); found != seen.end()) return found->second;
    bool has_flow = false;
    for (const Expr& operand : std::span(x->operands).first(x->kind >= Kind::IfElse ? 1 : x->operands.size()))
      has_flow = list_branches(operand, lanes, seen) || has_flow;
    if (x->kind == Kind::IfElse && !has_flow) scopes_.back().branches.emplace_back(x, lanes);
    return seen[&*x] = has_flow || x->kind >= Kind::IfElse;
  }

  /// Starts a block that is to compute `results`.
  void open(const std::vector<Expr>& results, const Lanes& lanes) {
    scopes_.emplace_back();
    std::map<const Expr::Node*, bool> seen;
    for (const Expr& result : results) list_branches(result, lanes, seen);
  }

  std::string close() {
    Scope& scope = scopes_.back();
    for (const auto& entry : scope.loads) scope.lines[entry.second.line] = load_lines(entry.second);
    const std::string text = fmt::format("{}", fmt::join(scope.lines, ""));
    scopes_.pop_back();
    return text;
  }

  Accesses& group_of(std::map<std::string, Accesses>& groups, DType type, const std::string& tensor,
                     const Affine& at) {
    const std::string base = algebra_.text({at.terms});
    const auto [group, is_new] = groups.try_emplace(tensor + base, Accesses{type, tensor, {at.terms}, base});
    if (is_new) {
      group->second.line = scopes_.back().lines.size();
      add_line("");
    }
    return group->second;
  }

  /// Calls `visit` with the type, the address and the elements of each of the widest vectors.
  void for_each_vector(const Accesses& group, const auto& visit) {
    for (auto next = group.elements.begin(); next != group.elements.end(); ++accesses_) {
      const std::int64_t first = next->first;
      std::int64_t width = 16 / size_of(group.type);
      while (first % width != 0 || !group.base.has_steps_of(width) ||
             std::distance(next, group.elements.lower_bound(first + width)) != width)
        width /= 2;
      std::vector<std::string> elements;
      while (std::ssize(elements) < width) elements.push_back((next++)->second);
      visit(fmt::format("kf::{}Vector<{}, {}>", is_narrow(group.type) ? "Narrow" : "",
                        cuda_stored_type(group.type), width),
            fmt::format("{}, {} + {}u", group.tensor, group.base_name, static_cast<std::uint32_t>(first)),
            elements);
    }
  }

  std::string load_lines(const Accesses& group) {
    std::string text;
    for_each_vector(group, [&](const std::string& type, const std::string& place, const auto& names) {
      const std::string vector = fresh_name();
      text += fmt::format("{}const auto {} = {}::read({});\n", indent(), vector, type, place);
      for (std::size_t i = 0; i < names.size(); ++i)
        text += fmt::format("{}const {} {} = {}.value[{}];\n", indent(), cuda_type(group.type), names[i],
                            vector, i);
    });
    return text;
  }

  std::string store_lines(const Accesses& group) {
    std::string text;
    for_each_vector(group, [&](const std::string& type, const std::string& place, const auto& values) {
      text += fmt::format("{}{}{{{{{}}}}}.write({});\n", indent(), type, fmt::join(values, ", "), place);
    });
    return text;
  }

  [[nodiscard]] const Scalar& get(const Expr& x, std::size_t lane) const {
    return *find(&Scope::values, {&*x, lane});
  }
  void set(const Expr& x, std::size_t lane, Scalar value) {
    scopes_.back().values[{&*x, lane}] = std::move(value);
  }

  std::string code_of(const Expr& x, std::size_t lane) {
    const Scalar& value = get(x, lane);
    if (x->type == DType::I32) return algebra_.text(value.affine);
    const std::string* decided = x->type == DType::Bool ? find(&Scope::names, value.code) : nullptr;
    return decided != nullptr ? *decided : value.code;
  }

  [[nodiscard]] Scalar of_affine(Affine affine) const {
    const Range range = algebra_.range_of(affine);
    return {"", std::move(affine), range};
  }

  Scalar of_variable(DType type, const std::string& name, Range range) {
    if (!range.is_within(range_of_type(type))) range = range_of_type(type);
    return type == DType::I32 ? of_affine(algebra_.variable(name, range)) : Scalar{name, {}, range};
  }

  [[nodiscard]] Lanes missing(const Expr& x, Lanes lanes) const {
    std::erase_if(lanes, [&](std::size_t lane) { return find(&Scope::values, {&*x, lane}) != nullptr; });
    return lanes;
  }

  void evaluate(const Expr& x, const Lanes& wanted) {
    const Lanes lanes = missing(x, wanted);
    if (lanes.empty()) return;
    if (x->kind < Kind::IfElse) {
      for (const Expr& operand : x->operands) evaluate(operand, lanes);
      for (const std::size_t lane : lanes) set(x, lane, plain(x, lane));
      return;
    }
    // Lanes with one condition, or one count, go the same way.
    const Expr& decisive = x->operands[x->kind == Kind::IfElse ? 0 : 4];
    evaluate(decisive, lanes);
    std::map<std::string, Lanes> groups;
    for (const std::size_t lane : lanes) groups[code_of(decisive, lane)].push_back(lane);
    for (const auto& [code, group] : groups)
      x->kind == Kind::IfElse ? branch(x, code, group) : repeat(x, code, group);
  }

  /// Whether it is computed from an element of 16 bits.
  bool is_coarse(const Expr& x) {
    if (!is_real(x->type) || x->kind == Kind::Load) return is_narrow(x->type);
    if (const auto found = coarse_.find(&*x); found != coarse_.end()) return found->second;
    const bool coarse =
        std::ranges::any_of(x->operands, [&](const Expr& operand) { return is_coarse(operand); });
    return coarse_[&*x] = coarse;
  }

  /// The hardware's exponential and reciprocal err far less than such an element's rounding has.
  bool may_approximate(const Expr& x) {
    return x->kind == Kind::Call && x->type == DType::F32 && is_coarse(x) &&
           (x->operands.size() == 1 || (x->operands[0].is_constant() && x->operands[0]->number.real == 1));
  }

  Scalar plain(const Expr& x, std::size_t lane) {
    const Integer number = x->number.integer;
    if (x.is_constant() && x->type == DType::Bool) return {number != 0 ? "true" : "false", {}, {0, 1}};
    if (x.is_constant()) return {cuda_literal(x), {{}, static_cast<std::int64_t>(number)}, {number, number}};
    if (run_size_index(x)) return of_variable(x->type, x->name, {1, INT32_MAX});
    if (x->kind == Kind::Variable) return of_affine(elements_[lane]);
    if (x->kind == Kind::Load) return of_variable(x->type, load(x, lane), range_of_type(x->type));
    if (x->kind == Kind::Call && x->operands[0]->type == DType::I32) {
      if (std::optional<Scalar> simple = simplified(x, lane)) return *simple;
    }
    const auto operands = mapped(x->operands, [&](const Expr& operand) { return code_of(operand, lane); });
    if (x->kind == Kind::Select && (operands[0] == "true" || operands[0] == "false"))
      return get(x->operands[operands[0] == "true" ? 1 : 2], lane);
    return of_variable(x->type, declare(x->type, cuda_operation(x, operands, may_approximate(x))),
                       range_after(x, lane));
  }

  std::string load(const Expr& x, std::size_t lane) {
    const auto input = std::ranges::find(tensors_, x->number.integer) - tensors_.begin();
    const Affine at = get(x->operands[0], lane).affine;
    const std::string key = fmt::format("inputs[{}] {}", input, algebra_.text(at));
    if (const std::string* known = find(&Scope::names, key)) return *known;
    Accesses& group = group_of(scopes_.back().loads, x->type, fmt::format("inputs[{}]", input), at);
    return scopes_.back().names[key] = group.elements[at.constant] = fresh_name();
  }

  std::optional<Scalar> simplified(const Expr& x, std::size_t lane) {
    const Scalar& first = get(x->operands.front(), lane);
    const Affine& left = first.affine;
    const Affine& right = get(x->operands.back(), lane).affine;
    const Algebra algebra = x->primitive.algebra;
    switch (algebra) {
      case Algebra::Add:
      case Algebra::Subtract: return of_affine(algebra_.sum(left, right, algebra == Algebra::Add ? 1 : -1));
      case Algebra::Multiply:
        if (left.terms.empty()) return of_affine(algebra_.sum({}, right, left.constant));
        if (right.terms.empty()) return of_affine(algebra_.sum({}, left, right.constant));
        return std::nullopt;
      case Algebra::Quotient:
      case Algebra::Remainder:
        if (first.range.low < 0) return std::nullopt;
        [[fallthrough]];
      case Algebra::IndexQuotient:
      case Algebra::IndexRemainder: {
        if (!right.terms.empty() || right.constant < 2) return std::nullopt;
        const auto [quotient, remainder] = algebra_.divide(left, right.constant);
        return of_affine(algebra == Algebra::Quotient || algebra == Algebra::IndexQuotient ? quotient
                                                                                           : remainder);
      }
      case Algebra::Less:
      case Algebra::LessEqual: {
        const std::optional<std::string> code = algebra_.less(left, right, algebra == Algebra::Less ? 0 : 1);
        if (!code) return std::nullopt;
        return Scalar{*code == "true" || *code == "false" ? *code : declare(DType::Bool, *code), {}, {0, 1}};
      }
      default: return std::nullopt;
    }
  }

  /// Clamped indices have narrow ranges, which show that the arithmetic on them does not wrap.
  [[nodiscard]] Range range_after(const Expr& x, std::size_t lane) const {
    const auto range = [&](std::size_t operand) { return get(x->operands[operand], lane).range; };
    if (!is_integer(x->operands.back()->type)) return range_of_type(x->type);
    if (x->kind == Kind::Cast) return range(0);
    if (x->kind == Kind::Select)
      return {std::min(range(1).low, range(2).low), std::max(range(1).high, range(2).high)};
    if (x->primitive.algebra == Algebra::Min)
      return {std::min(range(0).low, range(1).low), std::min(range(0).high, range(1).high)};
    if (x->primitive.algebra == Algebra::Max)
      return {std::max(range(0).low, range(1).low), std::max(range(0).high, range(1).high)};
    return range_of_type(x->type);
  }

  /// The block's other choices on the same condition go into the same branch, so that their loads can merge.
  std::vector<Expr> alike(const Expr& x, const std::string& condition, const Lanes& lanes) {
    std::vector<Expr> all = {x};
    for (const auto& [other, needed] : std::vector(scopes_.back().branches)) {
      if (&*other == &*x || !std::ranges::includes(needed, lanes) || missing(other, lanes) != lanes) continue;
      evaluate(other->operands[0], lanes);
      const Expr& own = other->operands[0];
      if (std::ranges::all_of(lanes, [&](std::size_t lane) { return code_of(own, lane) == condition; }))
        all.push_back(other);
    }
    return all;
  }

  /// Computes `results` in the open block, assigns them to `variables`, and closes it.
  std::string assign(const std::vector<Expr>& results, const Lanes& lanes,
                     std::span<const std::string> variables) {
    for (const Expr& result : results) evaluate(result, lanes);
    for (std::size_t next = 0; const Expr& result : results) {
      for (const std::size_t lane : lanes)
        add_statement(fmt::format("{} = {};", variables[next++], code_of(result, lane)));
    }
    return close();
  }

  void branch(const Expr& x, const std::string& condition, const Lanes& lanes) {
    if (condition == "true" || condition == "false") {
      const Expr& taken = x->operands[condition == "true" ? 1 : 2];
      std::map<const Expr::Node*, bool> seen;
      list_branches(taken, lanes, seen);
      evaluate(taken, lanes);
      for (const std::size_t lane : lanes) set(x, lane, get(taken, lane));
      return;
    }
    const std::vector<Expr> choices = alike(x, condition, lanes);
    std::vector<std::string> variables;
    for (std::size_t i = 0; i < choices.size() * lanes.size(); ++i)
      add_statement(fmt::format("{} {};", cuda_type(choices[i / lanes.size()]->type),
                                variables.emplace_back(fresh_name())));
    const auto side = [&](bool is_taken) {
      const auto results =
          mapped(choices, [&](const Expr& choice) { return choice->operands[is_taken ? 1 : 2]; });
      open(results, lanes);
      scopes_.back().names[condition] = is_taken ? "true" : "false";
      return assign(results, lanes, variables);
    };
    const std::string yes = side(true);
    add_line(
        fmt::format("{0}if ({1}) {{\n{2}{0}}} else {{\n{3}{0}}}\n", indent(), condition, yes, side(false)));
    for (std::size_t next = 0; const Expr& choice : choices) {
      for (const std::size_t lane : lanes)
        set(choice, lane, of_variable(choice->type, variables[next++], range_of_type(choice->type)));
    }
  }

  void repeat(const Expr& x, const std::string& count, const Lanes& lanes) {
    evaluate(x->operands[0], lanes);
    const std::string counter = fresh_name();
    const Integer most = std::max<Integer>(get(x->operands[4], lanes.front()).range.high - 1, 0);
    std::vector<std::string> variables;
    for (const std::size_t lane : lanes) {
      const std::string initial = code_of(x->operands[0], lane);
      add_statement(
          fmt::format("{} {} = {};", cuda_type(x->type), variables.emplace_back(fresh_name()), initial));
    }
    open({x->operands[3]}, lanes);
    for (std::size_t next = 0; const std::size_t lane : lanes) {
      set(x->operands[1], lane, of_variable(DType::I32, counter, {0, most}));
      set(x->operands[2], lane, of_variable(x->type, variables[next++], range_of_type(x->type)));
    }
    const std::string body = assign({x->operands[3]}, lanes, variables);
    add_line(
        fmt::format("{0}for (int {1} = 0; {1} < {2}; ++{1}) {{\n{3}{0}}}\n", indent(), counter, count, body));
    for (std::size_t next = 0; const std::size_t lane : lanes)
      set(x, lane, of_variable(x->type, variables[next++], range_of_type(x->type)));
  }

  std::span<const std::size_t> tensors_;
  AffineAlgebra algebra_;
  std::vector<Affine> elements_;
  std::map<const Expr::Node*, bool> coarse_;
  /// A deque keeps references to their values valid.
  std::deque<Scope> scopes_;
  std::int64_t names_ = 0;
  std::int64_t accesses_ = 0;
};

}  // namespace

PrintedTile print_tile(const Expr& value, const Expr& position, std::span<const std::size_t> tensors,
                       std::span<const TileVariable> variables, std::span<const Affine> elements) {
  return TilePrinter(tensors, variables, elements).print(value, position);
}

}  // namespace kernfit::expr
