#include "verify/verification.h"

#include <algorithm>
#include <mutex>

#include "kernfit/errors.h"
#include "verify/kernel_names.h"

namespace kernfit {
namespace {

bool any_supports(const std::vector<Toolchain>& toolchains, const Target& target) {
  return std::ranges::any_of(toolchains, [&](const Toolchain& one) { return one.supports(target.arch); });
}

}  // namespace

void Verification::compiled_by(const std::string& name, std::int64_t version) {
  compiler = name;
  exact = version == target.cuda;
}

Verification Verification::of_kernel(const std::string& kernel_symbol) const {
  Verification copy = *this;
  copy.symbol = kernel_symbol;
  copy.kernel = kernel_name(kernel_symbol);
  return copy;
}

void Verification::blame(const SourceLine& place) {
  for (std::vector<Finding>* list : {&findings, &warnings}) {
    for (Finding& finding : *list) {
      if (!finding.file.empty()) continue;
      finding.file = place.file;
      finding.line = place.line;
    }
  }
}

struct Compilers::Found {
  template <class Find>
  const std::vector<Toolchain>& once(const std::string& tool, Find find) {
    const std::scoped_lock lock(mutex);
    if (!by_tool.contains(tool)) by_tool.emplace(tool, find());
    return by_tool[tool];
  }

  const std::vector<Toolchain>& programs(const std::string& tool) {
    return once(tool, [&] { return find_toolkit_programs(tool); });
  }

  std::mutex mutex;
  std::map<std::string, std::vector<Toolchain>> by_tool;
};

Compilers::Compilers(ToolchainSearch search, std::chrono::duration<double> limit, CubinCache cache)
    : search_(std::move(search)),
      limit_(limit),
      cache_(std::move(cache)),
      found_(std::make_shared<Found>()) {}

Toolchain Compilers::nvrtc(const Target& target) {
  return choose_toolchain(found_->once("nvrtc", [&] { return find_toolchains(search_); }), target);
}

bool Compilers::has_ptxas(const Target& target) { return any_supports(found_->programs("ptxas"), target); }

Toolchain Compilers::ptxas(const Target& target) {
  if (found_->programs("ptxas").empty()) {
    throw EnvironmentError(
        "this input needs ptxas, and none was found; run scripts/setup, or 'pip install "
        "nvidia-cuda-nvcc-cu12' in the active environment");
  }
  return choose_toolchain(found_->programs("ptxas"), target);
}

std::optional<Toolchain> Compilers::nvcc(const Target& target) {
  const std::vector<Toolchain>& nvccs = found_->programs("nvcc");
  if (nvccs.empty()) return std::nullopt;
  return any_supports(nvccs, target) ? choose_toolchain(nvccs, target) : nvccs.front();
}

}  // namespace kernfit
