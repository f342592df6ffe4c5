#include "verify/host/observations.h"

#include <algorithm>

#include "core/text.h"

namespace kernfit::host {
namespace {

std::string place_text(const SourceLine& place, const SourceLine& seen_from) {
  return place.file == seen_from.file ? fmt::format("line {}", place.line)
                                      : fmt::format("{}:{}", printable(place.file), place.line);
}

void widen(OptIns& all, const OptIns& more) {
  all = {std::max(all.shared, more.shared), all.large_cluster || more.large_cluster};
}

void add_once(std::vector<Finding>& findings, Finding finding) {
  const auto is_same = [&](const Finding& other) {
    return other.subject == finding.subject && other.line == finding.line;
  };
  if (std::ranges::none_of(findings, is_same)) findings.push_back(std::move(finding));
}

void add_once(std::vector<std::string>& texts, std::string text) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
}

void make_warnings(std::vector<Finding>& findings, std::vector<Finding>& warnings) {
  for (Finding& finding : std::exchange(findings, {})) add_once(warnings, std::move(finding));
}

}  // namespace

void Observations::opt_in(const SourceLine& where, const std::string& kernel, const OptIns& opt_ins) {
  unreached_.opt_ins.erase(where);
  widen(kernel.empty() ? for_any_kernel_ : code_.opt_ins[kernel], opt_ins);
}

void Observations::launch(SourceLaunch source, bool sees_all) {
  if (source.kernel.empty()) {
    return add_once(code_.unchecked,
                    fmt::format("the launch at {}: which kernel it runs is decided at run time",
                                place_text(source.launch.where, {})));
  }
  // In a branch, a launch may wait for a later round of a loop, and for the opt-in that comes with it.
  const auto so_far = code_.opt_ins.find(source.kernel);
  if (sees_all && !source.launch.guarded)
    source.launch.opted_in = so_far != code_.opt_ins.end() ? so_far->second : OptIns();
  const auto same = std::ranges::find_if(code_.launches, [&](const SourceLaunch& other) {
    KnownLaunch sizes = other.launch;
    sizes.opted_in = source.launch.opted_in;
    sizes.guarded = source.launch.guarded;
    return other.kernel == source.kernel && sizes == source.launch;
  });
  if (same == code_.launches.end()) return code_.launches.push_back(std::move(source));
  same->launch.guarded &= source.launch.guarded;
  if (same->launch.opted_in != source.launch.opted_in) same->launch.opted_in.reset();
  for (Finding& finding : source.findings) add_once(same->findings, std::move(finding));
  for (Finding& warning : source.warnings) add_once(same->warnings, std::move(warning));
  for (std::string& gap : source.unchecked) add_once(same->unchecked, std::move(gap));
}

void Observations::host_access(const SourceLine& where, const Object& object) {
  const std::string origin = fmt::format("{}, {}", object.origin, place_text(object.where, where));
  add_once(code_.findings, {.verdict = Verdict::HostSideAccess,
                            .message = fmt::format("the host dereferences device memory ({})", origin),
                            .fix = "copy it with cudaMemcpy, or allocate it with cudaMallocManaged",
                            .subject = origin,
                            .file = where.file,
                            .line = where.line});
}

void Observations::host_use(const SourceLine& where, const Node& variable, bool is_certain) {
  const std::string name = printable(variable.name());
  add_once(is_certain ? code_.findings : code_.warnings,
           {.verdict = Verdict::HostSideAccess,
            .message = fmt::format(
                "the host uses the device's variable '{}' ({}), and gets a copy that no kernel sees", name,
                place_text(variable.where(), where)),
            .fix = "use cudaMemcpyToSymbol or cudaMemcpyFromSymbol, or declare it __managed__",
            .subject = name,
            .file = where.file,
            .line = where.line});
}

void Observations::kernel_access(const SourceLine& where, const Object& object, SourceLaunch& launch) {
  const SourceLine& site = launch.launch.where;
  const std::string origin = fmt::format("{}, {}", object.origin, place_text(object.where, site));
  add_once(
      object.escaped ? launch.warnings : launch.findings,
      {.verdict = Verdict::HostSideAccess,
       .message = fmt::format(
           "the launch passes pageable host memory ({}), which the kernel dereferences at {}{}", origin,
           place_text(where, site), object.escaped ? "; code elsewhere may have registered it" : ""),
       .fix = "copy it into memory from cudaMalloc, or allocate it with cudaMallocManaged or cudaMallocHost",
       .subject = origin,
       .file = site.file,
       .line = site.line});
}

void Observations::give_up(const Node& function, std::string_view reason) {
  is_whole_ = false;
  add_once(code_.unchecked,
           fmt::format("all of the host function '{}': {}", printable(function.name()), reason));
}

HostCode Observations::finish() && {
  for (SourceLaunch& source : code_.launches) {
    std::optional<OptIns>& opted_in = source.launch.opted_in;
    OptIns allowed = opted_in.value_or(code_.opt_ins[source.kernel]);
    widen(allowed, for_any_kernel_);
    opted_in = allowed;
    // An opt-in that was not reached may be made in a way that is not followed.
    if (!is_whole_ || !unreached_.opt_ins.empty()) source.launch.may_opt_in_unseen = true;
    if (!is_whole_ || !unreached_.registrations.empty()) make_warnings(source.findings, source.warnings);
    source.launch.guarded |= !is_whole_;
  }
  if (!is_whole_) make_warnings(code_.findings, code_.warnings);
  return std::move(code_);
}

}  // namespace kernfit::host
