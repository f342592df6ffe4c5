#pragma once

// The public exceptions, with messages in fmt's syntax.

#include <fmt/format.h>

#include "kernfit/errors.h"

namespace kernfit {

template <class... Values>
InputError input_error(fmt::format_string<Values...> format, Values&&... values) {
  return InputError(fmt::format(format, std::forward<Values>(values)...));
}

template <class... Values>
EnvironmentError environment_error(fmt::format_string<Values...> format, Values&&... values) {
  return EnvironmentError(fmt::format(format, std::forward<Values>(values)...));
}

/// Calls `work`, and puts `place`, such as a file's name, in front of the message of its InputError.
template <class Work>
decltype(auto) blaming(std::string_view place, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw input_error("{}: {}", place, error.what());
  }
}

}  // namespace kernfit
