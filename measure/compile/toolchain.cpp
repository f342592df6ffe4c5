#include "measure/compile/toolchain.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRemedy =
    "run scripts/setup or 'pip install nvidia-cuda-nvrtc-cu12', or name a libnvrtc.so with --nvrtc";

std::string glob_escaped(std::string_view path) {
  std::string escaped;
  for (const char letter : path) {
    if (std::string_view("*?[]\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::vector<std::string> libraries_in(const std::string& folder_pattern) {
  glob_t matches{};
  glob((folder_pattern + "/libnvrtc.so.[0-9]*").c_str(), 0, nullptr, &matches);
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  return paths;
}

std::vector<std::string> folder_patterns() {
  std::vector<std::string> folders;
  const std::string library_path = environment("LD_LIBRARY_PATH");
  for (const std::string_view folder : split(library_path, ':')) {
    if (!folder.empty()) folders.push_back(glob_escaped(folder));
  }
  // What scripts/setup installs lies in the checkout, two folders above build/bin.
  const fs::path prefix = this_program().parent_path().parent_path();
  folders.push_back(glob_escaped(prefix.parent_path().string()) + "/.deps/nvrtc/nvidia/*/lib");
  std::vector<std::string> prefixes = {environment("CUDA_HOME"),        environment("CUDA_PATH"),
                                       environment("CONDA_PREFIX"),     environment("VIRTUAL_ENV"),
                                       environment("HOME") + "/.local", prefix};
  std::erase(prefixes, "");
  std::ranges::transform(prefixes, prefixes.begin(), glob_escaped);
  prefixes.insert(prefixes.end(), {"/usr/local/cuda*", "/opt/cuda", "/usr/local", "/usr"});
  for (const std::string& root : prefixes) {
    for (const char* below :
         {"/lib64", "/lib", "/lib/*-linux-gnu", "/lib/python3*/*-packages/nvidia/*/lib"}) {
      folders.push_back(root + below);
    }
  }
  return folders;
}

std::vector<std::string> candidate_libraries(const std::string& only) {
  std::error_code error;
  if (!only.empty())
    return fs::is_directory(only, error) ? libraries_in(glob_escaped(only)) : std::vector{only};
  std::vector<std::string> libraries;
  std::set<fs::path> seen;
  for (const std::string& pattern : folder_patterns()) {
    for (std::string& library : libraries_in(pattern)) {
      const fs::path real = fs::canonical(library, error);
      if (!error && real.parent_path().filename() != "stubs" && seen.insert(real).second)
        libraries.push_back(std::move(library));
    }
  }
  return libraries;
}

Toolchain probe(const std::string& library, Command command) {
  command.push_back(library);
  const Message reply = ChildProcess(command).ask({JsonObject{{"type", "describe"}}},
                                                  Patience::lasting(std::chrono::seconds(60)));
  return {library, integer_at(reply.head, "version"), numbers_from_json<std::int64_t>(reply.head.at("archs")),
          command};
}

}  // namespace

std::string Toolchain::name() const { return "nvrtc " + cuda_version_text(version); }

bool Toolchain::supports(std::int64_t arch) const { return std::ranges::find(archs, arch) != archs.end(); }

std::vector<Toolchain> find_toolchains(const ToolchainSearch& search) {
  const std::string only = search.only.empty() ? environment("KERNFIT_NVRTC") : search.only;
  std::vector<Toolchain> found;
  std::string failures;
  for (const std::string& library : candidate_libraries(only)) {
    try {
      found.push_back(probe(library, search.service));
    } catch (const std::runtime_error& error) {
      failures += fmt::format(" ({})", error.what());
    }
  }
  if (found.empty()) {
    throw EnvironmentError(fmt::format("no working NVRTC, the CUDA compiler library, was found{}{}; {}",
                                       only.empty() ? "" : " at " + only, failures, kRemedy));
  }
  std::ranges::stable_sort(found, std::greater(), &Toolchain::version);
  return found;
}

Toolchain choose_toolchain(const std::vector<Toolchain>& found, const Target& target,
                           std::optional<std::int64_t> driver_version) {
  std::vector<Toolchain> usable;
  std::vector<std::string> reasons;
  for (const Toolchain& toolchain : found) {
    if (!toolchain.supports(target.arch)) {
      reasons.push_back(fmt::format("{} does not know sm_{}", toolchain.name(), target.arch));
    } else if (driver_version && toolchain.version / 1000 > *driver_version / 1000) {
      reasons.push_back(fmt::format("{} is too new for the driver, which runs CUDA {}", toolchain.name(),
                                    cuda_version_text(*driver_version)));
    } else {
      usable.push_back(toolchain);
    }
  }
  if (usable.empty()) {
    throw EnvironmentError(
        fmt::format("no NVRTC can compile for {}: {}; {}", target.name, fmt::join(reasons, ", "), kRemedy));
  }
  if (target.cuda == 0) return usable.front();
  return std::ranges::min(usable, {}, [&](const Toolchain& toolchain) {
    return std::pair(toolchain.version / 1000 != target.cuda / 1000,
                     std::abs(toolchain.version - target.cuda));
  });
}

}  // namespace kernfit
