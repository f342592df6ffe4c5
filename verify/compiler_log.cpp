#include "verify/compiler_log.h"

#include <algorithm>
#include <charconv>

#include "core/text.h"
#include "kernels/verify/launch_limits.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostErrors = 20;

struct Diagnostic {
  bool is_error = false;
  bool from_assembler = false;
  std::string_view file;
  int line = 0;
  std::string_view text;
};

int line_number(std::string_view digits) {
  return static_cast<int>(std::clamp<std::int64_t>(parse_integer(digits).value_or(0), 0, INT32_MAX));
}

std::int64_t hexadecimal(std::string_view digits) {
  std::int64_t value = 0;
  std::from_chars(digits.begin(), digits.end(), value, 16);
  return value;
}

/// `ptxas input.ptx, line 25; error : text`, `a.cu(2): error: text`, or the host's `a.cu:2:10: fatal error:
/// text`.
std::optional<Diagnostic> diagnostic_of(std::string_view line) {
  for (const std::string_view kind : {"error   : ", "fatal   : "}) {
    if (!line.starts_with("ptxas") && !line.starts_with("nvcc")) break;
    if (contains(line, kind))
      return Diagnostic{true, true, "", line_number(between(line, ", line ", ";")),
                        between(line, kind, "\n")};
  }
  for (const std::string_view kind :
       {": error", ": Error", ": catastrophic error", ": fatal error", ": warning"}) {
    const std::size_t at = line.find(kind);
    if (at == std::string_view::npos) continue;
    const std::string_view place = line.substr(0, at);
    const std::size_t mark = place.ends_with(')') ? place.rfind('(') : place.find(':');
    const std::string_view after = mark == std::string_view::npos ? "" : place.substr(mark + 1);
    return Diagnostic{kind != ": warning", false, after.empty() ? "" : place.substr(0, mark),
                      line_number(after.substr(0, after.find_first_of(":)"))),
                      between(line.substr(at + kind.size()), ": ", "\n")};
  }
  return std::nullopt;
}

std::vector<Diagnostic> diagnostics_of(std::string_view log) {
  std::vector<Diagnostic> all;
  for (const std::string_view line : split(log, '\n')) {
    // Indented lines quote the source, and trimming moved their start.
    const bool quotes_source = !line.empty() && line.data() != log.data() && *(line.data() - 1) != '\n';
    if (auto diagnostic = quotes_source ? std::nullopt : diagnostic_of(line)) all.push_back(*diagnostic);
  }
  return all;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool is_doubtful_call(const Diagnostic& diagnostic) {
  return !diagnostic.is_error && diagnostic.text.starts_with("calling a __host__ function") &&
         contains(diagnostic.text, "from a __host__ __device__");
}

bool is_host_access(const Diagnostic& diagnostic) {
  return has_any(diagnostic.text, {"calling a __host__ function", "calling a constexpr __host__ function",
                                   "a host variable \"", "is undefined in device code"});
}

Finding host_access(const Diagnostic& diagnostic) {
  const std::string_view quoted = between(diagnostic.text, "\"", "\"");
  const std::string name(quoted.substr(0, quoted.find('(')));
  const bool is_call = diagnostic.text.starts_with("calling");
  return {
      .verdict = Verdict::HostSideAccess,
      .message = printable(fmt::format("device code {} '{}'",
                                       is_call ? "calls the host function" : "uses the host variable", name)),
      .fix =
          is_call
              ? "declare it __host__ __device__, or call it on the host and pass the result as an argument"
              : "pass it as an argument, or declare it __device__ or __constant__ and copy its value there",
      .subject = name,
      .file = std::string(diagnostic.file),
      .line = diagnostic.line};
}

Finding classified(const Diagnostic& diagnostic, const Target& target) {
  const std::string_view text = diagnostic.text;
  if (is_host_access(diagnostic)) return host_access(diagnostic);
  if (contains(text, "too much global constant data")) {
    return constant_overflow(hexadecimal(between(text, "(0x", " ")), hexadecimal(between(text, ", 0x", " ")),
                             target);
  }
  if (contains(text, "too much parameter space")) {
    return parameter_overflow(hexadecimal(between(text, "(0x", " ")), hexadecimal(between(text, ", 0x", " ")),
                              target);
  }
  if (contains(text, "Formal parameter space overflowed")) {
    const std::int64_t allowed = parse_integer(between(text, "max ", " ")).value_or(0);
    return parameter_overflow(parse_integer(between(text, "(", " ")).value_or(0),
                              std::min(allowed, target.parameter_bytes), target);
  }
  if (has_any(text,
              {"not supported on .target", "requires .target", "not supported for this GPU architecture"})) {
    return {.verdict = Verdict::Unsupported,
            .message = printable(text),
            .fix = fmt::format(
                "{} is sm_{}: put this behind a test of __CUDA_ARCH__, with another way for this board",
                target.name, target.arch)};
  }
  return {.verdict = Verdict::CompileError, .message = printable(text)};
}

}  // namespace

std::vector<Finding> errors_in(std::string_view log, const PtxModule& ptx, const std::string& ptx_file,
                               const Target& target) {
  std::vector<Finding> findings;
  for (const Diagnostic& diagnostic : diagnostics_of(log)) {
    const bool counts = diagnostic.is_error || (is_host_access(diagnostic) && !is_doubtful_call(diagnostic));
    if (!counts || contains(diagnostic.text, "aborted due to errors") || findings.size() == kMostErrors)
      continue;
    Finding finding = classified(diagnostic, target);
    SourceLine where{std::string(diagnostic.file), diagnostic.line};
    if (diagnostic.from_assembler && diagnostic.line > 0) {
      where = ptx_file.empty() ? ptx.origin_of(diagnostic.line) : SourceLine{ptx_file, diagnostic.line};
    }
    finding.file = where.file;
    finding.line = where.line;
    // One mistake often draws two messages.
    const auto repeats = [&](const Finding& other) {
      const bool same_thing =
          finding.subject.empty() ? other.message == finding.message : other.subject == finding.subject;
      return same_thing && other.line == finding.line;
    };
    if (std::ranges::none_of(findings, repeats)) findings.push_back(std::move(finding));
  }
  if (findings.empty()) findings.push_back({.verdict = Verdict::CompileError, .message = printable(log)});
  return findings;
}

std::vector<DoubtfulCall> doubtful_calls_in(std::string_view log) {
  std::vector<DoubtfulCall> calls;
  for (const Diagnostic& diagnostic : diagnostics_of(log)) {
    if (!is_doubtful_call(diagnostic) || between(diagnostic.text, "\"", "\"").empty()) continue;
    calls.push_back({host_access(diagnostic),
                     std::string(trim(between(diagnostic.text, "__device__ function(\"", "\"")))});
  }
  return calls;
}

bool needs_host_compiler(std::string_view log) { return has_any(log, {"in JIT mode", "open source file"}); }

std::map<std::string, std::int64_t> oversized_shared_in(std::string_view log) {
  std::map<std::string, std::int64_t> kernels;
  for (const Diagnostic& diagnostic : diagnostics_of(log)) {
    if (!diagnostic.from_assembler || !contains(diagnostic.text, "uses too much shared data")) continue;
    kernels[std::string(between(diagnostic.text, "'", "'"))] =
        hexadecimal(between(diagnostic.text, "(0x", " "));
  }
  return kernels;
}

std::optional<std::int64_t> spill_bytes_in(std::string_view log, const std::string& symbol) {
  // The last, since the assembler speaks after anything that a `#pragma message` could print.
  const std::size_t at = log.rfind("Function properties for " + symbol + "\n");
  if (at == std::string_view::npos) return std::nullopt;
  return parse_integer(between(log.substr(at), "stack frame, ", " bytes spill stores"));
}

}  // namespace kernfit
