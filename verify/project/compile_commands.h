#pragma once

#include "verify/project/nvcc_flags.h"

namespace kernfit {

struct CompileCommand {
  std::string file;
  BuildFlags flags;

  bool operator==(const CompileCommand&) const = default;
};

/// The CUDA sources in a compilation database, each once for each set of flags. The database's commands are
/// only read, never run. Throws InputError.
std::vector<CompileCommand> read_compile_commands(const std::filesystem::path& path);

}  // namespace kernfit
