
#include <set>

#include "cli/log_actions.h"
#include "cli/output.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/files.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"
#include "tuner/log/context_choice.h"

namespace kernfit::cli {
namespace {

/// A GPU that has no target file is in the log under a name of its own.
std::string target_name(const std::string& typed, const std::string& log) {
  try {
    return find_target(typed).name;
  } catch (const InputError&) {
    std::set<std::string> logged;
    for (const Record& winner : TuningLog(log, LogAccess::Read).all_winners({})) {
      if (name_key(winner.context.target) == name_key(typed)) return winner.context.target;
      logged.insert(printable(winner.context.target));
    }
    if (!logged.empty()) {
      print_err("note: '{}' is no known target, and has no winner in {}; {}\n", printable(typed), log,
                suggest(typed, {logged.begin(), logged.end()}));
    }
    return lower_case(trim(typed));
  }
}

class RecordPrinter {
 public:
  explicit RecordPrinter(bool as_json) : as_json_(as_json) {
    if (!as_json_) print_row("target", "mode", "verdict", "time us", "workload", "config");
  }

  void print(const Record& record, const std::optional<std::string>& folder = {}) {
    if (as_json_) {
      JsonObject json = record_json(record);
      if (folder) json["folder"] = *folder;
      const auto* measurement = std::get_if<Measurement>(&record.outcome);
      if (measurement != nullptr && record.context.mode == Mode::Measured) {
        json.insert({{"replays", measurement->replays},
                     {"control_us", measurement->control_us},
                     {"scale", measurement->scale},
                     {"board", measurement->board}});
      }
      json_.print(json);
      return;
    }
    const std::optional<double> time = record.time_us();
    print_row(record.context.target, to_string(record.context.mode), to_string(record.verdict()),
              time ? figure(*time) : "-", record.context.workload, to_string(record.config));
    if (const auto* rejection = std::get_if<Rejection>(&record.outcome)) {
      print_out("    {}\n", printable(rejection->findings.front().message));
    }
    if (folder) print_out("    written to {}\n", *folder);
  }

  void finish() const {
    if (as_json_) json_.finish();
  }

 private:
  static void print_row(std::string_view target, std::string_view mode, std::string_view verdict,
                        std::string_view time, std::string_view workload, std::string_view config) {
    print_out("{:<16}  {:<9}  {:<17}  {:>8}  {}  {}\n", printable(target), mode, verdict, time,
              printable(workload), printable(config));
  }

  bool as_json_;
  JsonRecords json_;
};

void extract(const StoredKernel& kernel, const std::filesystem::path& folder) {
  write_file(folder / "schedule.txt", kernel.schedule);
  write_file(folder / "plan.json", json_text(to_json(kernel.plan)) + "\n");
  write_file(folder / "kernel.cu", kernel.source);
  write_file(folder / "kernel.cubin", kernel.cubin);
}

ExitCode list_trials(const Arguments& arguments) {
  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  RecordPrinter printer(arguments.has("json"));
  log.for_each_trial(filter, [&](const Record& record) { printer.print(record); });
  printer.finish();
  return kDone;
}

ExitCode list_winners(const Arguments& arguments) {
  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  RecordPrinter printer(arguments.has("json"));
  const std::vector<Record> winners = log.winners(filter);
  std::map<std::pair<std::string, std::string>, int> contexts;
  for (const Record& record : winners) ++contexts[{record.context.workload, record.context.target}];
  for (const Record& record : winners) {
    std::optional<std::string> folder;
    if (const auto destination = arguments.text("extract")) {
      folder = std::filesystem::path(*destination) / std::to_string(record.id);
      extract(log.kernel_of(record), *folder);
    }
    printer.print(record, folder);
    if (!arguments.has("json") && contexts[{record.context.workload, record.context.target}] > 1)
      print_out("    tuned on {}\n", printable(tuned_on(record.context)));
  }
  printer.finish();
  return kDone;
}

ExitCode prune(const Arguments& arguments) {
  const RecordFilter filter = filter_of(arguments);
  const std::optional<std::int64_t> keep = arguments.integer("keep", 0);
  if (!keep)
    throw InputError(
        "'log prune' needs --keep N, the trials to leave for each workload and board; try it with --dry-run");
  if (keep == 0 && !filter.workload && !filter.target && !filter.tuned_on)
    throw InputError("--keep 0 removes winners too, so it needs --target or --workload");
  const bool dry = arguments.has("dry-run");
  const std::string path = log_path(arguments);
  // Opening it for writing would create a log that is not there.
  const std::int64_t before = TuningLog(path, LogAccess::Read).trial_count();
  const std::int64_t removed =
      TuningLog(path, dry ? LogAccess::Read : LogAccess::Write).prune(filter, *keep, dry);
  arguments.has("json")
      ? print_json(
            JsonObject{{"log", path}, {"removed", removed}, {"kept", before - removed}, {"dry_run", dry}})
      : print_out("{} {} of the {} in {}.\n", dry ? "Would remove" : "Removed", removed,
                  counted(before, "trial"), path);
  return kDone;
}

struct Action {
  std::string name;
  ExitCode (*run)(const Arguments&);
  /// Those that it takes, besides --log and --json.
  std::vector<std::string> flags;
  bool takes_files = false;
};

ExitCode run_action(const Action& action, const Arguments& arguments) {
  if (!action.takes_files && arguments.positional().size() > 1)
    throw input_error("'log {}' takes no other words; name the file with --log", action.name);
  for (const Flag& flag : log_command().flags) {
    const std::string name = flag.long_name();
    if (name != "log" && arguments.has(name) && std::ranges::count(action.flags, name) == 0)
      throw input_error("--{} does not go with 'log {}'", name, action.name);
  }
  return action.run(arguments);
}

ExitCode run(const Arguments& arguments) {
  const std::vector<Action> actions = {
      {"list", list_trials, {"workload", "target", "tuned-on"}},
      {"best", list_winners, {"workload", "target", "tuned-on", "extract"}},
      {"export", export_log, {"workload", "target", "tuned-on", "best", "format", "output"}, true},
      {"import", import_logs, {}, true},
      {"merge", import_logs, {}, true},
      {"prune", prune, {"workload", "target", "tuned-on", "keep", "dry-run"}},
      {"audit", audit_log, {"workload", "target", "tuned-on", "nvrtc", "compile-timeout"}}};
  if (arguments.positional().empty())
    throw input_error("log takes an action: {}", joined(mapped(actions, &Action::name), ", "));
  return run_action(find_named(actions, arguments.positional().front(), "action", &Action::name), arguments);
}

}  // namespace

RecordFilter filter_of(const Arguments& arguments) {
  RecordFilter filter;
  if (const auto workload = arguments.text("workload")) filter.workload = workload_key(*workload);
  if (const auto target = arguments.text("target")) filter.target = target_name(*target, log_path(arguments));
  filter.tuned_on = tuned_on_of(arguments);
  return filter;
}

void JsonRecords::print(const Json& record) {
  print_out("{}\n{}", std::exchange(has_begun_, true) ? "," : R"({"records": [)", json_text(record));
}

void JsonRecords::finish() const { print_out("{}]}}\n", has_begun_ ? "" : R"({"records": [)"); }

Subcommand log_command() {
  return {
      "log",
      "list | best | export [FILE] | import FILE... | merge FILE... | prune | audit",
      "list, exchange, prune or audit a tuning log's records",
      {log_flag(),
       tuned_on_flag(),
       {"workload", "WORKLOAD", "only this workload, or this T1 file's"},
       {"target", "NAME", "only this target; with audit, the board that the records should fit"},
       {"extract", "DIR",
        "with best: write each winner's schedule, plan, source and cubin to a folder in DIR"},
       {"output,o", "FILE", "with export: where to write (default: standard output)"},
       {"format", "NAME", "with export: jsonl, csv, t4 or header (default: by the file's ending, or jsonl)"},
       {"best", "", "with export: only the winners"},
       {"keep", "N", "with prune: the fastest trials to leave for each workload and board"},
       {"dry-run", "", "with prune: only count what would go"},
       nvrtc_flag(),
       compile_timeout_flag()},
      run};
}

}  // namespace kernfit::cli
