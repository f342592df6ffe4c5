// Precedence climbing, by the table in section 6.17 of the Python language reference.

#include <algorithm>
#include <array>

#include "core/text.h"
#include "interop/t1/syntax.h"

namespace kernfit::python {
namespace {

using Kind = Node::Kind;

/// Everything that walks a tree recurses, so this bounds the stack.
constexpr int kDeepest = 200;

enum Level {
  kChoice,
  kOr,
  kAnd,
  kNot,
  kCompare,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kSign,
  kPower
};

struct Infix {
  std::string_view symbol;
  Level level;
  Operator op;
};

constexpr std::array kInfixes = {
    Infix{"<", kCompare, Operator::Less},      Infix{"<=", kCompare, Operator::LessEqual},
    Infix{">", kCompare, Operator::Greater},   Infix{">=", kCompare, Operator::GreaterEqual},
    Infix{"==", kCompare, Operator::Equal},    Infix{"!=", kCompare, Operator::NotEqual},
    Infix{"in", kCompare, Operator::In},       Infix{"not", kCompare, Operator::NotIn},
    Infix{"|", kBitOr, Operator::BitOr},       Infix{"^", kBitXor, Operator::BitXor},
    Infix{"&", kBitAnd, Operator::BitAnd},     Infix{"<<", kShift, Operator::ShiftLeft},
    Infix{">>", kShift, Operator::ShiftRight}, Infix{"+", kSum, Operator::Add},
    Infix{"-", kSum, Operator::Subtract},      Infix{"*", kProduct, Operator::Multiply},
    Infix{"/", kProduct, Operator::Divide},    Infix{"//", kProduct, Operator::FloorDivide},
    Infix{"%", kProduct, Operator::Modulo},    Infix{"**", kPower, Operator::Power}};

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  Node whole() {
    Node node = expression(kChoice);
    if (is_at(",")) node = sequence_from(std::move(node), "");
    if (peek().kind != Token::Kind::End) unexpected("an operator");
    return node;
  }

 private:
  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }
  /// An empty symbol stands for the end of the text.
  [[nodiscard]] bool is_at(std::string_view symbol) const { return peek().text == symbol; }

  bool take(std::string_view symbol) {
    if (!is_at(symbol)) return false;
    ++next_;
    return true;
  }

  void expect(std::string_view symbol) {
    if (!take(symbol)) unexpected(fmt::format("'{}'", symbol));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail_at(peek().column, fmt::format("expected {}, and found {}", wanted,
                                       is_at("") ? "the end" : "'" + printable(peek().text) + "'"));
  }

  void limit_depth(int depth) const {
    if (depth > kDeepest)
      fail_at(peek().column, fmt::format("it nests deeper than the limit of {}", kDeepest));
  }

  void adopt(Node& parent, Node child) const {
    parent.depth = std::max(parent.depth, child.depth + 1);
    limit_depth(parent.depth);
    parent.children.push_back(std::move(child));
  }

  [[nodiscard]] Node above(Kind kind, Node child) const {
    Node node{kind};
    adopt(node, std::move(child));
    return node;
  }

  [[nodiscard]] Node binary(Operator op, Node left, Node right) const {
    Node node = above(Kind::Binary, std::move(left));
    node.operators = {op};
    adopt(node, std::move(right));
    return node;
  }

  [[nodiscard]] const Infix* infix() const {
    const auto* found = std::ranges::find(kInfixes, peek().text, &Infix::symbol);
    return found != kInfixes.end() ? found : nullptr;
  }

  /// Parses an expression for as long as its operators bind at least as tightly as `least`.
  Node expression(int least) {
    limit_depth(++nesting_);
    Node node = operand(least);
    for (const Infix* next = infix(); next != nullptr && next->level >= least; next = infix()) {
      if (next->level == kCompare) {
        node = comparisons(std::move(node));
        continue;
      }
      ++next_;
      node = binary(next->op, std::move(node), expression(next->level == kPower ? kSign : next->level + 1));
    }
    if (least <= kAnd && is_at("and")) node = series(Kind::And, std::move(node), "and", kNot);
    if (least <= kOr && is_at("or")) node = series(Kind::Or, std::move(node), "or", kAnd);
    if (least <= kChoice && take("if")) {
      node = above(Kind::Choice, std::move(node));
      adopt(node, expression(kOr));
      expect("else");
      adopt(node, expression(kChoice));
    }
    --nesting_;
    return node;
  }

  Node series(Kind kind, Node first, std::string_view word, Level parts) {
    Node node = above(kind, std::move(first));
    while (take(word)) adopt(node, expression(parts));
    return node;
  }

  Node comparisons(Node first) {
    Node node = above(Kind::Compare, std::move(first));
    for (const Infix* next = infix(); next != nullptr && next->level == kCompare; next = infix()) {
      ++next_;
      if (next->op == Operator::NotIn) expect("in");
      node.operators.push_back(next->op);
      adopt(node, expression(kBitOr));
    }
    return node;
  }

  Node operand(int least) {
    const auto literal = [](std::int64_t value) { return Node{.literal = value}; };
    if (least <= kNot && take("not")) return above(Kind::Not, expression(kNot));
    if (take("-")) return binary(Operator::Subtract, literal(0), expression(kSign));
    if (take("+")) return binary(Operator::Add, literal(0), expression(kSign));
    if (take("~")) return binary(Operator::BitXor, literal(-1), expression(kSign));
    Node node = atom();
    while (take("[")) {
      node = binary(Operator::Index, std::move(node), expression(kChoice));
      expect("]");
    }
    return node;
  }

  Node atom() {
    if (take("[")) return enclosed("]", false);
    if (take("(")) return enclosed(")", true);
    const Token& token = peek();
    if (token.kind != Token::Kind::Literal && token.kind != Token::Kind::Name) unexpected("a value");
    ++next_;
    if (token.kind == Token::Kind::Literal) return {.literal = token.literal};
    return take("(") ? call(token) : Node{.kind = Kind::Name, .name = token.text, .column = token.column};
  }

  /// A list, a tuple or a comprehension; or with `may_group`, one value in parentheses.
  Node enclosed(std::string_view closing, bool may_group) {
    if (take(closing)) return {Kind::Sequence};
    Node node = expression(kChoice);
    if (is_at("for")) {
      node = comprehension(std::move(node));
    } else if (is_at(",") || !may_group) {
      node = sequence_from(std::move(node), closing);
    }
    expect(closing);
    return node;
  }

  Node sequence_from(Node first, std::string_view closing) {
    Node node = above(Kind::Sequence, std::move(first));
    while (take(",") && !is_at(closing)) adopt(node, expression(kChoice));
    return node;
  }

  Node comprehension(Node element) {
    Node node = above(Kind::Comprehension, std::move(element));
    while (is_at("for") || is_at("if")) {
      Node clause{take("if") ? Kind::If : Kind::For};
      if (clause.kind == Kind::For) {
        ++next_;
        if (peek().kind != Token::Kind::Name) unexpected("a name");
        clause.name = tokens_[next_++].text;
        expect("in");
      }
      adopt(clause, expression(kOr));
      // Each clause runs inside those before it.
      clause.depth = std::max(clause.depth, node.depth);
      adopt(node, std::move(clause));
    }
    return node;
  }

  Node call(const Token& name) {
    const std::string_view bare = name.text.substr(name.text.starts_with("math.") ? 5 : 0);
    const auto function = std::ranges::find(functions(), bare, &Function::name);
    if (function == functions().end()) {
      const auto known = names_in(functions(), &Function::name);
      fail_at(name.column,
              fmt::format("unknown function '{}'; {}", printable(name.text), suggest(bare, known)));
    }
    Node node = enclosed(")", false);
    if (node.kind == Kind::Comprehension) node = above(Kind::Sequence, std::move(node));
    if (node.children.size() < function->least_arguments || node.children.size() > function->most_arguments)
      fail_at(name.column, fmt::format("{} cannot take {} arguments", bare, node.children.size()));
    node.kind = Kind::Call;
    node.function = &*function;
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

Node parse(std::string_view text) { return Parser(text).whole(); }

}  // namespace kernfit::python
