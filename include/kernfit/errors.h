#pragma once

#include <stdexcept>

namespace kernfit {

/// Bad arguments or a bad input file. The command line exits with 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// No compiler, no driver, a full disk: never a candidate's fault. The command line exits with 3.
class EnvironmentError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernfit
