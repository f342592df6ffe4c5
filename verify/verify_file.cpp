#include "verify/verify_file.h"

#include <algorithm>
#include <filesystem>

#include "core/text.h"
#include "kernels/verify/launch_limits.h"
#include "verify/binary/triton.h"
#include "verify/kernel_names.h"

namespace kernfit {
namespace {

template <class Item>
void append(std::vector<Item>& all, const std::vector<Item>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

/// `from` is a SourceLaunch or a HostCode.
void take_remarks(const auto& from, Verification& result) {
  append(result.findings, from.findings);
  append(result.warnings, from.warnings);
  append(result.unchecked, from.unchecked);
}

/// Line information spells the path in the compiler's way, not the user's.
void respell_paths(Verification& result) {
  result.blame({result.file});
  for (std::vector<Finding>* findings : {&result.findings, &result.warnings}) {
    for (Finding& finding : *findings) {
      if (std::error_code ignored; std::filesystem::equivalent(finding.file, result.file, ignored))
        finding.file = result.file;
    }
  }
}

/// Adds what the flags alone show to the result for a file that did not compile.
Verification without_cubin(Verification result, const LaunchRequest& request) {
  result.launch = {.grid = request.grid.value_or(Dim3{1, 1, 1}),
                   .block = request.block.value_or(Dim3{1, 1, 1}),
                   .dynamic_shared = request.dynamic_shared.value_or(0)};
  check_geometry(result.launch, result.target, result.findings);
  check_shared_memory(0, result.launch.dynamic_shared, result.target, result.findings);
  result.unchecked.emplace_back(
      "registers, static shared memory, stack and binds: there is no cubin for this target");
  respell_paths(result);
  return result;
}

/// nvcc and Clang name lambdas and some static kernels differently, so a name that only one kernel has will
/// do.
std::string symbol_for(const std::string& signature, const std::vector<std::string>& symbols) {
  std::vector<std::string> namesakes;
  for (const std::string& symbol : symbols) {
    if (common_signature(symbol) == signature) return symbol;
    if (bare_name(symbol) == bare_name(signature)) namesakes.push_back(symbol);
  }
  return namesakes.size() == 1 ? namesakes.front() : "";
}

/// Renames the kernels of the host code to their symbols, where they have one.
HostCode with_symbols(HostCode host, const std::vector<std::string>& symbols) {
  std::map<std::string, std::string> known;
  const auto renamed = [&](const std::string& signature) {
    if (!known.contains(signature)) known[signature] = symbol_for(signature, symbols);
    return known[signature].empty() ? signature : known[signature];
  };
  for (SourceLaunch& source : host.launches) source.kernel = renamed(source.kernel);
  return host;
}

}  // namespace

const HostCode& FileVerifier::host_code(const CompiledFile& compiled, std::size_t target) {
  static const HostCode none;
  const std::scoped_lock lock(mutex_);
  symbols_ = compiled.symbols();
  // NVRTC refuses all host code, so a source that it took has none.
  if (const std::optional<Toolchain>& nvcc = compiled.nvcc(); nvcc && host_code_.empty())
    host_code_ = read_host_code(file_, *nvcc, targets_);
  return compiled.nvcc() ? host_code_.at(target) : none;
}

std::vector<std::string> FileVerifier::symbols() const {
  const std::scoped_lock lock(mutex_);
  return symbols_;
}

std::vector<std::vector<Verification>> FileVerifier::verify(const std::vector<std::size_t>& indices) {
  CompiledFile compiled(file_, request_.kernel, targets_.at(indices.front()), compilers_);
  return mapped(indices, [&](std::size_t target) { return verify_on(compiled, target); });
}

std::vector<Verification> FileVerifier::verify_on(CompiledFile& compiled, std::size_t target) {
  const Target& board = targets_.at(target);
  if (auto failure = compiled.failure(board)) return {without_cubin(std::move(*failure), request_)};
  const std::vector<std::string> all = compiled.symbols();
  const HostCode host = with_symbols(host_code(compiled, target), all);
  std::vector<std::string> symbols = request_.kernel.empty() ? all : match_kernels(all, request_.kernel);
  if (!compiled.instance().empty()) symbols = {compiled.instance()};
  if (!request_.kernel.empty() && request_.block && symbols.size() > 1)
    symbols = {choose_kernel(all, request_.kernel, file_.path)};

  std::vector<Verification> results;
  for (const std::string& symbol : symbols) append(results, verify_launches(compiled, symbol, host, board));
  for (const SourceLaunch& source : host.launches) {
    if (!request_.kernel.empty() || request_.block || std::ranges::count(all, source.kernel) > 0) continue;
    Verification result{.target = board, .kernel = kernel_name(source.kernel), .file = file_.path};
    check_known_launch(request_.applied_to(source.launch), {}, result);
    result.blame(source.launch.where);
    take_remarks(source, result);
    result.unchecked.emplace_back(
        "the resources and binds of a kernel that is launched here, and was not found among this file's");
    results.push_back(std::move(result));
  }
  for (Verification& result : results) append(result.unchecked, host.unchecked);
  if (!host.findings.empty() || !host.warnings.empty()) {
    // With one kernel, each target keeps its one result.
    if (results.size() != 1) results.push_back({.target = board, .file = file_.path, .block_known = false});
    append(results.back().findings, host.findings);
    append(results.back().warnings, host.warnings);
  }
  std::ranges::for_each(results, respell_paths);
  return results;
}

std::vector<Verification> FileVerifier::verify_launches(CompiledFile& compiled, const std::string& symbol,
                                                        const HostCode& host, const Target& target) {
  std::vector<SourceLaunch> launches;
  std::ranges::copy_if(host.launches, std::back_inserter(launches),
                       [&](const SourceLaunch& source) { return source.kernel == symbol; });
  if (!launches.empty() && !request_.block) {
    return mapped(launches, [&](const SourceLaunch& source) {
      Verification result = compiled.check(symbol, request_.applied_to(source.launch), target);
      take_remarks(source, result);
      return result;
    });
  }
  // The flags state a launch of their own. Of those in the source, the opt-ins and the pointers still count.
  KnownLaunch launch =
      file_.kind == KernelFile::Kind::Ptx ? triton_launch(file_.path).value_or(KnownLaunch()) : KnownLaunch();
  if (!launches.empty()) {
    launch.opted_in = launches.back().launch.opted_in;
    launch.may_opt_in_unseen = launches.back().launch.may_opt_in_unseen;
  } else if (const auto found = host.opt_ins.find(common_signature(symbol)); found != host.opt_ins.end()) {
    launch.opted_in = found->second;
    launch.may_opt_in_unseen = true;
  }
  Verification result = compiled.check(symbol, request_.applied_to(launch), target);
  for (const SourceLaunch& source : launches) take_remarks(source, result);
  if (launches.empty() && compiled.nvcc() && host.unchecked.empty())
    result.unchecked.emplace_back(
        "the launches and pointers of kernels that this file's host code does not launch on the board");
  return {result};
}

Verification verify_kernel(const KernelFile& file, const LaunchRequest& request, const Target& target,
                           Compilers& compilers) {
  CompiledFile compiled(file, request.kernel, target, compilers);
  if (auto failure = compiled.failure(target)) return without_cubin(std::move(*failure), request);
  const std::string symbol = compiled.instance().empty()
                                 ? choose_kernel(compiled.symbols(), request.kernel, file.path)
                                 : compiled.instance();
  Verification result = compiled.check(symbol, request.applied_to({}), target);
  result.cubin = compiled.cubin();
  respell_paths(result);
  return result;
}

}  // namespace kernfit
