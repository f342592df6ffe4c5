#pragma once

#include <string>

namespace kernfit {

/// Empty and 0 where the place is unknown.
struct SourceLine {
  std::string file;
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

}  // namespace kernfit
