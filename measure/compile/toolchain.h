#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernfit/target.h"
#include "measure/rpc/child_process.h"

namespace kernfit {

/// One installed NVRTC.
struct Toolchain {
  std::string library;
  /// 12090 for 12.9.
  std::int64_t version = 0;
  std::vector<std::int64_t> archs;
  /// Starts a process that runs serve_nvrtc on the library.
  Command command;

  /// "nvrtc 12.9": the toolchain's key in the log.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool supports(std::int64_t arch) const;
};

struct ToolchainSearch {
  /// Runs serve_nvrtc on the library that is appended to it.
  Command service;
  /// A library or its folder, to use instead of searching. KERNFIT_NVRTC does the same.
  std::string only;
};

/// The newest first. Throws EnvironmentError, with the remedy, if there is none.
std::vector<Toolchain> find_toolchains(const ToolchainSearch& search);

/// The toolchain for the target's architecture that is nearest to the board's own. With `driver_version`,
/// only one whose cubins that driver loads. Throws EnvironmentError, with the remedy, if there is none.
Toolchain choose_toolchain(const std::vector<Toolchain>& found, const Target& target,
                           std::optional<std::int64_t> driver_version = {});

}  // namespace kernfit
