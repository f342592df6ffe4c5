#pragma once

// All that the programs print goes through these, since logs, models and servers may come from anyone.

#include <fmt/format.h>

#include <cstdio>
#include <string>

namespace kernfit {

/// Spells out the control characters that could drive a terminal, as `\u001b`, which means the same in JSON
/// and in a C++ string. Tabs and line ends stay.
std::string without_controls(std::string_view text);

template <class... Values>
void print_out(fmt::format_string<Values...> format, Values&&... values) {
  fmt::print("{}", without_controls(fmt::format(format, std::forward<Values>(values)...)));
}

/// It never fails: a terminal that has gone must not stop the work, or hide the error that is being reported.
template <class... Values>
void print_err(fmt::format_string<Values...> format, Values&&... values) {
  std::fputs(without_controls(fmt::format(format, std::forward<Values>(values)...)).c_str(), stderr);
}

}  // namespace kernfit
