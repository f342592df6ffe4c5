#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernfit/target.h"
#include "measure/rpc/child_process.h"

namespace kernfit {

/// One installed compiler: an NVRTC, an nvcc or a ptxas.
struct Toolchain {
  std::string path;
  /// 12090 for 12.9.
  std::int64_t version = 0;
  std::vector<std::int64_t> archs;
  /// Starts it. For NVRTC, that is a process that runs serve_nvrtc.
  Command command;
  std::string tool = "nvrtc";
  /// An NVRTC before 11.1, which is of use only beside a driver that assembles its PTX.
  bool gives_only_ptx = false;

  /// "nvrtc 12.9": the toolchain's key in the log.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool supports(std::int64_t arch) const;
};

struct ToolchainSearch {
  /// Runs serve_nvrtc on the library that is appended to it.
  Command service;
  /// A library, its folder, or a release such as 12.9, to use instead of any other. KERNFIT_NVRTC does the
  /// same.
  std::string only;
};

struct ProbedToolchains {
  /// Newest first.
  std::vector<Toolchain> found;
  /// Why each other library is not among them.
  std::string passed_over;
};

ProbedToolchains probe_toolchains(const ToolchainSearch& search);

/// The NVRTCs that make cubins, newest first. Throws EnvironmentError, with the remedy, if there is none.
std::vector<Toolchain> find_toolchains(const ToolchainSearch& search);

/// Each working "nvcc" or "ptxas", newest first. Only `verify` needs them, so there may be none.
std::vector<Toolchain> find_toolkit_programs(const std::string& tool);

/// The one for the target's architecture that is nearest to the board's own release. With `driver_version`,
/// only one whose cubins that driver loads. Throws EnvironmentError, with the remedy, if there is none.
Toolchain choose_toolchain(const std::vector<Toolchain>& found, const Target& target,
                           std::optional<std::int64_t> driver_version = {});

// Where CUDA's parts may be: a toolkit, a conda or Python environment, or what scripts/setup installed.
// Each file is listed once, in the order in which the places are searched.

/// The libraries that match a glob pattern, such as `libnvrtc.so.*`.
std::vector<std::string> find_libraries(const std::string& pattern);
std::vector<std::string> libraries_in(const std::string& folder, const std::string& pattern);
std::vector<std::string> find_programs(const std::string& name);

}  // namespace kernfit
