#pragma once

// nvcc's command line, reduced to what changes the device code. No flag is passed on unread.

#include <filesystem>

#include "verify/binary/code_target.h"

namespace kernfit {

/// One image that the build makes: `-gencode arch=FRONT,code=CODE`.
struct Gencode {
  /// What `__CUDA_ARCH__` is set for.
  CodeTarget front;
  CodeTarget code;

  bool operator==(const Gencode&) const = default;
};

struct BuildFlags {
  /// `-DNAME=VALUE`, `-UNAME`, `-IFOLDER`, `-isystemFOLDER`, `-includeFILE` and `--std=DIALECT`.
  std::vector<std::string> preprocessor;
  /// nvcc's other options.
  std::vector<std::string> front_end;
  std::vector<std::string> assembler;
  /// Empty where the build does not say, or builds for whichever GPU it finds.
  std::vector<Gencode> gencodes;
  bool relocatable = false;
  /// Flags that kernfit does not know, and flags that would run a program. Neither kind is used.
  std::vector<std::string> unknown;
  std::vector<std::string> running_programs;

  bool operator==(const BuildFlags&) const = default;
};

/// Splits as a shell does, but runs nothing. Throws InputError.
std::vector<std::string> shell_words(const std::string& command);

/// Paths are relative to `folder`. Words that are no flags are the files to compile, and are passed over.
/// Throws InputError for a bad value.
BuildFlags read_nvcc_flags(const std::vector<std::string>& words, const std::filesystem::path& folder);

/// For what a user types: it also throws for flags that are unknown or would run a program.
BuildFlags typed_nvcc_flags(const std::string& text);

/// `-DNAME=VALUE` for `NAME` or `NAME=VALUE`. Throws InputError.
std::string define_option(const std::string& definition);

}  // namespace kernfit
