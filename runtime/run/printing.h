#pragma once

#include <string>
#include <vector>

#include "core/json.h"

// What kernfit and kernfit-run print with.

namespace kernfit::cli {

/// Columns of plain text. A heading that starts with '>' has its column aligned right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row);
  void print() const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

/// At least three significant digits, so that nothing above zero reads as 0.
std::string figure(double value);

/// "1 task", "2 tasks".
std::string counted(std::int64_t count, std::string_view noun);

void print_json(const Json& json);

}  // namespace kernfit::cli
