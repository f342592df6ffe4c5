
#include "cli/log_actions.h"
#include "cli/output.h"
#include "cli/shared_flags.h"
#include "core/files.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"
#include "interop/autotvm/carry_over.h"
#include "tuner/audit/audit.h"
#include "tuner/log/merge.h"

namespace kernfit::cli {
namespace {

class AuditPrinter {
 public:
  AuditPrinter(const Target& target, bool as_json) : target_(target), as_json_(as_json) {}

  /// `title` names the record for people; one that is empty is only counted.
  void print(JsonObject record, const std::string& title, const Audit& audit) {
    const bool fits = audit.findings.empty();
    const std::string_view verdict = !audit.unchecked.empty()
                                         ? "unchecked"
                                         : to_string(fits ? Verdict::Valid : audit.findings.front().verdict);
    ++(!audit.unchecked.empty() ? unchecked_ : fits ? fitting_ : rejected_);
    if (as_json_) {
      record["verdict"] = verdict;
      record["findings"] = to_json(audit.findings);
      record.insert({{"audited_for", target_.name}, {"exact", audit.exact}});
      if (!audit.compiler.empty()) record["compiler"] = audit.compiler;
      if (!audit.unchecked.empty()) record["reason"] = audit.unchecked;
      json_.print(record);
      return;
    }
    if (!title.empty()) print_out("{:<17}  {}\n", verdict, title);
    for (const Finding& finding : audit.findings) print_out("    {}\n", printable(finding.message));
    if (!audit.unchecked.empty()) print_out("    {}\n", audit.unchecked);
    if (!audit.exact && !audit.compiler.empty()) inexact_compiler_ = audit.compiler;
  }

  ExitCode finish(std::string_view noun, std::string_view caveat) {
    if (fitting_ + rejected_ + unchecked_ == 0)
      print_err("warning: the log has no {} to audit, so nothing was checked\n", noun);
    if (as_json_) {
      json_.finish();
    } else {
      print_out("Of {} on {}: {} valid, {} rejected, {} unchecked. {}\n",
                counted(fitting_ + rejected_ + unchecked_, noun), target_.name, fitting_, rejected_,
                unchecked_, caveat);
      if (!inexact_compiler_.empty())
        print_out("Registers are from {}, and the board's own compiler may allot others.\n",
                  inexact_compiler_);
    }
    return rejected_ > 0 ? kRejected : kDone;
  }

 private:
  const Target& target_;
  bool as_json_;
  JsonRecords json_;
  std::int64_t fitting_ = 0;
  std::int64_t rejected_ = 0;
  std::int64_t unchecked_ = 0;
  std::string inexact_compiler_;
};

/// In kernfit's canonical form, where it has one.
std::string workload_of(const AutoTvmRecord& record) {
  if (const OperationPtr operation = try_parse_workload(record.workload)) return operation->workload();
  return record.workload.empty() ? record.template_name : record.workload;
}

ExitCode audit_autotvm(const std::string& path, const RecordFilter& filter, const Target& target,
                       AuditPrinter& printer) {
  // A damaged file gets its error, and not half a report.
  read_autotvm_log(path, [](const AutoTvmRecord& /*record*/) {});
  read_autotvm_log(path, [&](const AutoTvmRecord& record) {
    const std::string workload = workload_of(record);
    if (filter.workload.value_or(workload) != workload) return;
    JsonObject json{{"workload", workload}, {"target", record.target},
                    {"mode", "autotvm"},    {"verdict", nullptr},
                    {"time_us", nullptr},   {"config", record.knobs},
                    {"line", record.line},  {"template", record.template_name}};
    if (record.time_us) json["time_us"] = *record.time_us;
    Audit audit;
    if (record.block) {
      audit.findings = overflows_of(*record.block, target);
      json.insert(
          {{"block", to_json(std::vector(record.block->threads.begin(), record.block->threads.end()))},
           {"shared_bytes", record.block->shared_bytes}});
    } else {
      audit.unchecked =
          fmt::format("kernfit does not know this schedule of {}", printable(record.template_name));
    }
    const bool is_notable = !record.block || !audit.findings.empty();
    printer.print(std::move(json),
                  is_notable ? fmt::format("{}:{}  {}", path, record.line, printable(workload)) : "", audit);
  });
  return printer.finish("record",
                        "An AutoTVM log does not tell a kernel's registers, so they are not checked.");
}

}  // namespace

ExitCode audit_log(const Arguments& arguments) {
  if (!arguments.has("target"))
    throw InputError("'log audit' needs --target, the board that the records should fit");
  const Target target = find_target(arguments.required("target"));
  RecordFilter filter = filter_of(arguments);
  filter.target.reset();
  AuditPrinter printer(target, arguments.has("json"));
  std::string path = log_path(arguments);
  std::optional<TemporaryFolder> scratch;
  if (!is_database(path)) {
    if (is_autotvm_log(path)) return audit_autotvm(path, filter, target, printer);
    const std::string exported = std::exchange(path, scratch.emplace().path() / "imported.db");
    merge_logs({exported}, path);
  }
  Compilers compilers(toolchain_search(arguments), compile_limit(arguments));
  audit_winners(TuningLog(path, LogAccess::Read), filter, target, compilers,
                [&](const Record& record, const Audit& audit) {
                  const Context& context = record.context;
                  printer.print(record_json(record),
                                fmt::format("{}  ({} for {} with {})", printable(context.workload),
                                            to_string(context.mode), printable(context.target),
                                            printable(context.toolchain)),
                                audit);
                });
  return printer.finish("winner", "A kernel that fits may still be slow there: times do not carry over.");
}

}  // namespace kernfit::cli
