#include "measure/compile/toolchain.h"

#include <algorithm>
#include <filesystem>

#include "core/files.h"
#include "core/text.h"

namespace kernfit {
namespace {

constexpr const char* kLibraryPattern = "libnvrtc.so.[0-9]*";
constexpr std::chrono::seconds kProbeLimit{60};
constexpr std::string_view kRemedy =
    "run scripts/setup, or 'pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-nvcc-cu12' in the active "
    "environment, or "
    "name a libnvrtc.so with --nvrtc";

bool is_release(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos && text.front() != '.';
}

std::vector<std::string> candidate_libraries(const std::string& only) {
  std::error_code error;
  if (only.empty() || is_release(only)) return find_libraries(kLibraryPattern);
  return std::filesystem::is_directory(only, error) ? libraries_in(only, kLibraryPattern)
                                                    : std::vector{std::filesystem::absolute(only).string()};
}

std::string wanted_by(const ToolchainSearch& search) {
  return search.only.empty() ? environment("KERNFIT_NVRTC") : search.only;
}

Toolchain probe_nvrtc(const std::string& library, Command command) {
  command.push_back(library);
  const Message reply =
      ChildProcess(command).ask({JsonObject{{"type", "describe"}}}, Patience::lasting(kProbeLimit));
  return {library,
          integer_at(reply.head, "version"),
          numbers_from_json<std::int64_t>(reply.head.at("archs")),
          command,
          "nvrtc",
          reply.head.at("gives_only_ptx").as_bool()};
}

std::optional<Toolchain> probe_program(const std::string& path, const std::string& tool) {
  const std::string banner = run_program({path, "--version"}, Patience::lasting(kProbeLimit)).output;
  Toolchain found{path, cuda_version_of(between(banner, "release ", ",")), {}, {path}, tool};
  // Both programs list the architectures that they know in their help, in quotes.
  const std::string help = run_program({path, "--help"}, Patience::lasting(kProbeLimit)).output;
  for (const std::string_view word : split(help, '\'')) {
    const auto arch = word.starts_with("sm_") ? parse_integer(word.substr(3)) : std::nullopt;
    if (arch && !found.supports(*arch)) found.archs.push_back(*arch);
  }
  std::ranges::sort(found.archs);
  return found.version > 0 && !found.archs.empty() ? std::optional(found) : std::nullopt;
}

}  // namespace

std::string Toolchain::name() const { return tool + " " + cuda_version_text(version); }

bool Toolchain::supports(std::int64_t arch) const { return std::ranges::find(archs, arch) != archs.end(); }

ProbedToolchains probe_toolchains(const ToolchainSearch& search) {
  const std::string only = wanted_by(search);
  std::vector<Toolchain> found;
  std::string passed_over;
  for (const std::string& library : candidate_libraries(only)) {
    try {
      Toolchain toolchain = probe_nvrtc(library, search.service);
      if (is_release(only) && !(cuda_version_text(toolchain.version) + ".").starts_with(only + ".")) {
        passed_over += fmt::format(" (there is {})", toolchain.name());
      } else {
        found.push_back(std::move(toolchain));
      }
    } catch (const std::runtime_error& error) {
      passed_over += fmt::format(" ({})", error.what());
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Toolchain::version);
  return {found, passed_over};
}

std::vector<Toolchain> find_toolchains(const ToolchainSearch& search) {
  const std::string only = wanted_by(search);
  auto [found, passed_over] = probe_toolchains(search);
  if (std::erase_if(found, std::mem_fn(&Toolchain::gives_only_ptx)) > 0)
    passed_over += " (one before 11.1 makes no cubins)";
  if (found.empty())
    throw environment_error("no working NVRTC, the CUDA compiler library, was found{}{}; {}",
                            only.empty() ? "" : " for '" + only + "'", passed_over, kRemedy);
  return found;
}

std::vector<Toolchain> find_toolkit_programs(const std::string& tool) {
  std::vector<Toolchain> found;
  for (const std::string& path : find_programs(tool)) {
    try {
      if (auto toolchain = probe_program(path, tool)) found.push_back(std::move(*toolchain));
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): one that cannot start is as good
                                           // as absent
    }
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
    reasons.erase(std::unique(reasons.begin(), reasons.end()), reasons.end());
    throw environment_error("no installed compiler suits {}: {}; {}", target.name, fmt::join(reasons, ", "),
                            kRemedy);
  }
  if (target.cuda == 0) return usable.front();
  return std::ranges::min(usable, {}, [&](const Toolchain& toolchain) {
    return std::pair(toolchain.version / 1000 != target.cuda / 1000,
                     std::abs(toolchain.version - target.cuda));
  });
}

}  // namespace kernfit
