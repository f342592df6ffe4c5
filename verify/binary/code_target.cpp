#include "verify/binary/code_target.h"

#include <set>

#include "core/text.h"

namespace kernfit {
namespace {

bool is_tegra(std::int64_t arch) {
  return arch == 53 || arch == 62 || arch == 72 || arch == 87 || arch == 110;
}

std::string gencode_for(const Target& target) {
  return fmt::format("-gencode arch=compute_{0},code=sm_{0}", target.arch);
}

/// The first CUDA release whose driver reads a version of PTX.
std::int64_t release_for_ptx(std::int64_t version) {
  // PTX 6.0 came with CUDA 9.0, and 6.3 with 10.0.
  if (version < 7000) return version < 6030 ? version + 3000 : version + 3970;
  // From then on the two are 4 apart, but CUDA 12.6 brought no new PTX.
  return version + (version >= 8060 && version < 9000 ? 4010 : 4000);
}

Finding driver_too_old(const std::string& problem, const std::string& remedy, const Target& target) {
  return {
      .verdict = Verdict::Unsupported,
      .message = fmt::format("{}, and {} has CUDA {}", problem, target.name, cuda_version_text(target.cuda)),
      .fix = remedy + "; if the board has a newer driver, give its release with --cuda"};
}

}  // namespace

std::optional<CodeTarget> CodeTarget::parse(std::string_view name) {
  const bool is_ptx = name.starts_with("compute_");
  if (!is_ptx && !name.starts_with("sm_")) return std::nullopt;
  name.remove_prefix(name.find('_') + 1);
  const std::string_view digits = name.substr(0, name.find_first_not_of("0123456789"));
  const std::string_view suffix = name.substr(digits.size());
  if (digits.empty() || digits.size() > 4 || (!suffix.empty() && suffix != "a" && suffix != "f"))
    return std::nullopt;
  return CodeTarget{parse_integer(digits).value_or(0), std::string(suffix), is_ptx};
}

std::string CodeTarget::number() const { return std::to_string(arch) + suffix; }

std::string CodeTarget::name() const { return (is_ptx ? "compute_" : "sm_") + number(); }

bool CodeTarget::runs_on(std::int64_t board_arch) const {
  if (arch == board_arch) return true;
  if (arch > board_arch || suffix == "a") return false;
  const bool same_major = arch / 10 == board_arch / 10;
  if (is_ptx) return suffix.empty() || same_major;
  // A Jetson's machine code and a desktop's never mix.
  return same_major && !is_tegra(arch) && !is_tegra(board_arch);
}

std::optional<std::size_t> choose_image(std::span<const CodeTarget> images, std::int64_t board_arch) {
  const auto rank = [](const CodeTarget& code) {
    return std::tuple(!code.is_ptx, code.arch, code.suffix == "a", code.suffix == "f");
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (images[i].runs_on(board_arch) && (!best || rank(images[i]) > rank(images[*best]))) best = i;
  }
  return best;
}

Finding no_image(std::span<const CodeTarget> images, const Target& target) {
  const std::set<CodeTarget> distinct(images.begin(), images.end());
  return {.verdict = Verdict::Unsupported,
          .message = fmt::format("no kernel image is available: the code is for {}, and {} is sm_{}",
                                 joined(mapped(distinct, &CodeTarget::name), ", "), target.name, target.arch),
          .fix = "add " + gencode_for(target)};
}

std::optional<Finding> cubin_too_new(std::int64_t toolkit, const Target& target) {
  // From CUDA 11 on, a driver loads the machine code of its whole major release.
  const bool loads = toolkit <= target.cuda || (toolkit / 1000 == target.cuda / 1000 && toolkit >= 11000);
  if (loads || target.cuda == 0) return std::nullopt;
  return driver_too_old("the driver is too old: the cubin was built with CUDA " + cuda_version_text(toolkit),
                        "build with CUDA " + cuda_version_text(target.cuda), target);
}

std::optional<Finding> ptx_too_new(std::int64_t version, const Target& target) {
  const std::int64_t release = release_for_ptx(version);
  if (release <= target.cuda || target.cuda == 0) return std::nullopt;
  const std::string older = "build with CUDA " + cuda_version_text(target.cuda);
  return driver_too_old(
      fmt::format("unsupported PTX version: PTX {} needs a driver for CUDA {}", cuda_version_text(version),
                  cuda_version_text(release)),
      cubin_too_new(release, target)
          ? fmt::format("{} and {}", older, gencode_for(target))
          : fmt::format("add {}, so that no PTX is compiled, or {}", gencode_for(target), older),
      target);
}

std::optional<Finding> zstd_too_new(const Target& target) {
  constexpr std::int64_t kFirstWithZstd = 12040;
  if (target.cuda >= kFirstWithZstd || target.cuda == 0) return std::nullopt;
  return driver_too_old("the driver is too old: the image is compressed in a way that needs CUDA 12.4",
                        "build with --compress-mode=speed or none", target);
}

}  // namespace kernfit
