#pragma once

// The tokens and the tree of an expression.

#include "interop/t1/value.h"

namespace kernfit::python {

struct Token {
  enum class Kind { Literal, Name, Symbol, End };

  Kind kind = Kind::End;
  std::string_view text;
  std::size_t column = 0;
  Value literal;
};

/// Ends with one of kind End. Keywords are symbols. Throws Error.
std::vector<Token> tokenize(std::string_view text);

[[noreturn]] void fail_at(std::size_t column, std::string_view message);

struct Node {
  enum class Kind {
    Literal,
    /// The name at `slot`.
    Name,
    /// The variable of the `slot`th enclosing `for`, from the outside.
    Local,
    Binary,
    /// A chain such as `a < b <= c`, with one of `operators` between each two children.
    Compare,
    Not,
    And,
    Or,
    /// The children are the value, the condition and the other value.
    Choice,
    Call,
    Sequence,
    /// The children are the element, then clauses of the next two kinds, which have one child each.
    Comprehension,
    For,
    If,
  };

  Kind kind = Kind::Literal;
  std::vector<Node> children;
  std::vector<Operator> operators;
  Value literal;
  const Function* function = nullptr;
  std::size_t slot = 0;
  /// Of a name or of a `for`'s variable, as typed. Valid only while parsing.
  std::string_view name;
  std::size_t column = 0;
  int depth = 1;
};

/// Names are not yet resolved: all are of kind Name, without a slot. Throws Error.
Node parse(std::string_view text);

}  // namespace kernfit::python
