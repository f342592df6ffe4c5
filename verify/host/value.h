#pragma once

// What is known of a value at one point of the host's code, on every path that gets there.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "verify/host/clang.h"

namespace kernfit::host {

/// Where a value is stored: an object, then the members and elements on the way to it.
struct Place {
  int object = 0;
  /// A member's name, an element such as "[3]", or one of the two steps below.
  std::vector<std::string> path;

  static constexpr const char* kAnyElement = "[*]";
  /// Where arithmetic has moved a pointer to no known part of its object.
  static constexpr const char* kAnywhere = "?";

  auto operator<=>(const Place&) const = default;
};

struct Value {
  enum class Kind {
    /// Never written, so that another path's value stands for both.
    Unset,
    Integer,
    Pointer,
    Function,
    Unknown,
  };

  Kind kind = Kind::Unknown;
  /// 0 is also the null pointer.
  std::int64_t integer = 0;
  /// A pointer points to one of these.
  std::set<Place> places;
  bool may_be_null = false;
  std::optional<Node> function;
  /// Members, elements or a lambda's captures. Those that are not listed are as `kind` and `integer` say.
  std::map<std::string, Value> parts;

  static Value unset() { return {.kind = Kind::Unset}; }
  static Value of(std::optional<std::int64_t> number);
  static Value pointer_to(Place place) { return {.kind = Kind::Pointer, .places = {std::move(place)}}; }

  [[nodiscard]] std::optional<std::int64_t> number() const;
  /// As a condition.
  [[nodiscard]] std::optional<bool> truth() const;
  [[nodiscard]] Value part(const std::string& step) const;

  /// A pointer to a member or element of what this points to.
  [[nodiscard]] Value into(const std::string& step) const;
  /// This pointer plus a number of elements.
  [[nodiscard]] Value moved_by(std::optional<std::int64_t> elements) const;
  /// With all but its pointers unknown.
  [[nodiscard]] Value pointers_only() const;

  /// Writes a part. If `maybe`, the old value may stay.
  void assign(std::span<const std::string> path, const Value& value, bool maybe);

  bool operator==(const Value& other) const;
};

/// What is known of a value that is either.
Value join(const Value& left, const Value& right);

/// A cast, with C++'s wrapping of integers.
Value converted(Value value, const Type& type);

/// A binary operator without side effects, on operands that have been converted to `operand_type`.
Value combined(CXBinaryOperatorKind kind, const Value& left, const Value& right, const Type& operand_type);

}  // namespace kernfit::host
