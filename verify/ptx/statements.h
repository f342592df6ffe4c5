#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kernfit {

/// One instruction or label of a PTX function. A name that inline assembly declares gets its scope's number.
struct PtxStatement {
  /// Set for a label, and then nothing else is.
  std::string label;
  /// The register after `@`.
  std::string predicate;
  /// With its modifiers, as in "st.global.f32".
  std::string opcode;
  std::vector<std::string> results;
  /// What stands in brackets: a base, and perhaps an offset.
  std::vector<std::string> address;
  /// The other operands.
  std::vector<std::string> sources;
  /// Counted in the PTX.
  int line = 0;

  /// Whether the opcode, without its modifiers, is one of these.
  [[nodiscard]] bool is(std::initializer_list<std::string_view> names) const;
  [[nodiscard]] bool has_modifier(std::string_view modifier) const;
};

/// `body` is a function's, without comments, from the line `first_line` of its file. Directives are left out.
std::vector<PtxStatement> read_statements(std::string_view body, int first_line);

}  // namespace kernfit
