#pragma once

#include <gmock/gmock.h>

#include "kernfit/errors.h"

namespace kernfit::test {

/// The message of the `Error` that `action` throws; "no error" if it throws none.
template <class Error = InputError, class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// Matches a text that holds every one of the parts.
template <class... Parts>
auto Mentions(const Parts&... parts) {  // NOLINT(readability-identifier-naming): named like gMock's matchers
  return testing::AllOf(testing::HasSubstr(std::string(parts))...);
}

}  // namespace kernfit::test
