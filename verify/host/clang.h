#pragma once

// Clang's syntax tree, through libclang. The library is opened at run time, so kernfit works without it.

#include <clang-c/Index.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "verify/source_line.h"

namespace kernfit::host {

class Node;

/// A type with its aliases resolved.
class Type {
 public:
  explicit Type(CXType type);

  [[nodiscard]] bool is_pointer() const { return type_.kind == CXType_Pointer; }
  [[nodiscard]] bool is_reference() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_record() const { return type_.kind == CXType_Record; }
  [[nodiscard]] bool is_bool() const { return type_.kind == CXType_Bool; }
  [[nodiscard]] bool is_enum() const { return type_.kind == CXType_Enum; }
  [[nodiscard]] bool is_unsigned() const { return type_.kind >= CXType_Bool && type_.kind <= CXType_UInt128; }
  [[nodiscard]] bool is_integer() const;
  [[nodiscard]] bool is_real() const { return type_.kind >= CXType_Float && type_.kind <= CXType_LongDouble; }
  [[nodiscard]] bool is_function() const { return type_.kind == CXType_FunctionProto; }
  [[nodiscard]] bool is_const() const;
  [[nodiscard]] std::int64_t bytes() const;

  /// What a pointer or reference refers to, or an array holds.
  [[nodiscard]] Type element() const;
  [[nodiscard]] Type template_argument(unsigned index) const;
  /// The name of a class or an enumeration, without namespaces and template arguments.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] Node declaration() const;
  /// Without those of base classes.
  [[nodiscard]] std::vector<Node> fields() const;

 private:
  CXType type_;
};

/// A declaration, statement or expression. It is valid as long as its TranslationUnit.
class Node {
 public:
  explicit Node(CXCursor cursor) : cursor_(cursor) {}

  [[nodiscard]] CXCursorKind kind() const { return cursor_.kind; }
  [[nodiscard]] bool exists() const;
  [[nodiscard]] bool is_expression() const;
  [[nodiscard]] bool is_function() const;
  [[nodiscard]] std::string name() const;
  [[nodiscard]] Type type() const;
  [[nodiscard]] SourceLine where() const;
  [[nodiscard]] SourceLine end() const;
  [[nodiscard]] bool in_system_header() const;
  [[nodiscard]] bool in_main_file() const;
  /// The same for all declarations of one thing, and different for each expression.
  [[nodiscard]] std::uintptr_t id() const;

  [[nodiscard]] std::vector<Node> children() const;
  /// The children that are expressions.
  [[nodiscard]] std::vector<Node> operands() const;
  /// A call's arguments, or a function's parameters.
  [[nodiscard]] std::vector<Node> arguments() const;
  [[nodiscard]] bool has_child(CXCursorKind kind) const;

  // Expressions.

  /// The declaration that is named or called.
  [[nodiscard]] Node referenced() const;
  [[nodiscard]] std::optional<std::int64_t> constant() const;
  [[nodiscard]] CXBinaryOperatorKind binary_operator() const;
  [[nodiscard]] CXUnaryOperatorKind unary_operator() const;

  // Declarations.

  [[nodiscard]] Node definition() const;
  [[nodiscard]] Node parent() const;
  [[nodiscard]] Node initializer() const;
  [[nodiscard]] Type result_type() const;
  [[nodiscard]] std::int64_t enumerator_value() const;
  [[nodiscard]] std::string symbol() const;
  [[nodiscard]] bool has_static_storage() const;
  [[nodiscard]] bool is_virtual() const;
  [[nodiscard]] bool is_const_method() const;
  /// Whether it is called on an object.
  [[nodiscard]] bool takes_this() const;
  /// Whether it is a copy or a move that the compiler writes.
  [[nodiscard]] bool is_default_copy() const;

 private:
  CXCursor cursor_;
};

class TranslationUnit {
 public:
  struct Error {
    SourceLine where;
    std::string text;
    /// Nothing after such a one is reported.
    bool is_fatal = false;
  };

  /// The folder of Clang's own headers. Throws EnvironmentError, with the remedy, where no libclang is new
  /// enough. KERNFIT_LIBCLANG names one to use instead of any other.
  static std::string resource_folder();

  /// Throws EnvironmentError where Clang itself fails.
  TranslationUnit(const std::string& path, const std::string& source,
                  const std::vector<std::string>& arguments);

  [[nodiscard]] Node root() const;
  [[nodiscard]] std::vector<Error> errors() const;

 private:
  std::shared_ptr<void> index_;
  std::shared_ptr<CXTranslationUnitImpl> unit_;
};

}  // namespace kernfit::host
