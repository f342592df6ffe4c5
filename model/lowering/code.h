#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "kernfit/dtype.h"

namespace kernfit::lowering {

/// An index into Network::storages.
using StorageId = std::size_t;

/// A place in a tensor: for each axis, the name of an `int`, or a number.
using Index = std::vector<std::string>;

constexpr bool is_real(DType dtype) { return !is_integer(dtype) && dtype != DType::Bool; }

/// The type that a formula computes such elements in.
std::string_view working_type(DType dtype);

/// It reads back exactly.
std::string literal(DType dtype, double value);

/// The body of one generated kernel, which computes the element `element` from `inputs`. What is
/// asked for twice is computed once. No name from a model gets into it.
class Code {
 public:
  /// A name for the expression, which must hold no `variable`.
  std::string let(std::string_view type, const std::string& expression);

  template <class... Arguments>
  std::string let(DType dtype, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    return let(working_type(dtype), fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  template <class... Arguments>
  std::string index(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    return let("int", fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  /// One that statements may change. Once the last has, its name can be used like any other.
  std::string variable(std::string_view type, const std::string& initial);

  template <class... Arguments>
  void statement(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    add_line(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  /// Starts a block, such as "if (v3 < 5)".
  void open(const std::string& head);
  /// Starts a loop from 0 to `count`, and gives its counter.
  std::string open_loop(std::int64_t count);
  void close();

  /// Row-major.
  Index place_of(const std::string& position, const std::vector<std::int64_t>& shape);
  std::string position_of(const Index& place, const std::vector<std::int64_t>& strides,
                          std::int64_t offset = 0);

  std::string load(StorageId storage, DType stored, const std::string& position);
  /// A statement that writes `value` to the element `element` of `output`.
  static std::string store(DType stored);
  /// With the rounding and the wrapping of `to`.
  std::string convert(const std::string& value, DType from, DType to);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// In the order of `inputs`.
  [[nodiscard]] const std::vector<StorageId>& reads() const { return reads_; }

 private:
  void add_line(const std::string& line);
  std::string fresh_name();

  std::string text_;
  std::size_t names_ = 0;
  /// For each open block, the names of the expressions in it.
  std::vector<std::map<std::string, std::string>> scopes_{1};
  std::vector<StorageId> reads_;
};

}  // namespace kernfit::lowering
