#include <fmt/format.h>

#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "kernfit/errors.h"
#include "tuner/cli/command.h"
#include "tuner/cli/output.h"
#include "tuner/cli/shared_flags.h"
#include "tuner/log/merge.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::cli {
namespace {

/// A GPU that has no target file is in the log under a name of its own.
std::string target_name(const std::string& typed) {
  try {
    return find_target(typed).name;
  } catch (const InputError&) {
    return lower_case(trim(typed));
  }
}

RecordFilter filter_of(const Arguments& arguments) {
  RecordFilter filter;
  if (const auto workload = arguments.text("workload"))
    filter.workload = parse_workload(*workload)->workload();
  if (const auto target = arguments.text("target")) filter.target = target_name(*target);
  return filter;
}

/// Prints records as they come, so that a log of any size lists in flat memory.
class RecordPrinter {
 public:
  explicit RecordPrinter(bool as_json) : as_json_(as_json) {
    as_json_ ? fmt::print("{{\"records\": [")
             : print_row("target", "mode", "verdict", "time us", "workload", "config");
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
      fmt::print("{}\n{}", std::exchange(separator_, ","), json_text(json));
      return;
    }
    const std::optional<double> time = record.time_us();
    print_row(record.context.target, to_string(record.context.mode), to_string(record.verdict()),
              time ? figure(*time) : "-", record.context.workload, to_string(record.config));
    if (const auto* rejection = std::get_if<Rejection>(&record.outcome)) {
      fmt::print("    {}\n", printable(rejection->findings.front().message));
    }
    if (folder) fmt::print("    written to {}\n", *folder);
  }

  void finish() const {
    if (as_json_) fmt::print("]}}\n");
  }

 private:
  static void print_row(std::string_view target, std::string_view mode, std::string_view verdict,
                        std::string_view time, std::string_view workload, std::string_view config) {
    fmt::print("{:<16}  {:<9}  {:<17}  {:>8}  {}  {}\n", printable(target), mode, verdict, time,
               printable(workload), printable(config));
  }

  bool as_json_;
  const char* separator_ = "";
};

void extract(const StoredKernel& kernel, const std::filesystem::path& folder) {
  write_file(folder / "schedule.txt", kernel.schedule);
  write_file(folder / "plan.json", json_text(to_json(kernel.plan)) + "\n");
  write_file(folder / "kernel.cu", kernel.source);
  write_file(folder / "kernel.cubin", kernel.cubin);
}

void list_trials(const Arguments& arguments) {
  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  RecordPrinter printer(arguments.has("json"));
  log.for_each_trial(filter, [&](const Record& record) { printer.print(record); });
  printer.finish();
}

void list_winners(const Arguments& arguments) {
  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  RecordPrinter printer(arguments.has("json"));
  for (const Record& record : log.winners(filter)) {
    std::optional<std::string> folder;
    if (const auto destination = arguments.text("extract")) {
      folder = std::filesystem::path(*destination) / std::to_string(record.id);
      extract(log.kernel_of(record), *folder);
    }
    printer.print(record, folder);
  }
  printer.finish();
}

void merge(const Arguments& arguments) {
  const std::vector<std::filesystem::path> sources(arguments.positional().begin() + 1,
                                                   arguments.positional().end());
  if (sources.empty())
    throw InputError("name the logs to merge, as in: kernfit log merge a.db b.db --log all.db");
  const MergeCounts counts = merge_logs(sources, log_path(arguments));
  if (arguments.has("json")) {
    print_json(JsonObject{{"log", log_path(arguments)},
                          {"sources", sources.size()},
                          {"read", counts.read},
                          {"added", counts.added}});
  } else {
    fmt::print("Merged {} of {} into {}, where {} new.\n", counted(counts.read, "trial"),
               counted(std::ssize(sources), "log"), log_path(arguments),
               counts.added == 1 ? "1 is" : fmt::format("{} are", counts.added));
  }
}

struct Action {
  std::string name;
  void (*run)(const Arguments&);
  /// Those that it takes, besides --log and --json.
  std::vector<std::string> flags;
  bool takes_files = false;
};

void run_action(const Action& action, const Arguments& arguments) {
  if (!action.takes_files && arguments.positional().size() > 1)
    throw InputError(fmt::format("'log {}' takes no other words; name the file with --log", action.name));
  for (const Flag& flag : log_command().flags) {
    const std::string name = flag.name.substr(0, flag.name.find(','));
    if (name != "log" && arguments.has(name) && std::ranges::count(action.flags, name) == 0)
      throw InputError(fmt::format("--{} does not go with 'log {}'", name, action.name));
  }
  action.run(arguments);
}

ExitCode run(const Arguments& arguments) {
  const std::vector<Action> actions = {{"list", list_trials, {"workload", "target"}},
                                       {"best", list_winners, {"workload", "target", "extract"}},
                                       {"merge", merge, {}, true}};
  const std::string typed = arguments.positional().empty() ? "" : lower_case(arguments.positional().front());
  std::vector<std::string> names;
  for (const Action& action : actions) {
    names.push_back(action.name);
    if (action.name != typed) continue;
    run_action(action, arguments);
    return kDone;
  }
  if (typed.empty()) throw InputError(fmt::format("log takes an action: {}", fmt::join(names, ", ")));
  throw InputError(fmt::format("unknown action '{}'; {}", printable(typed), suggest(typed, names)));
}

}  // namespace

Subcommand log_command() {
  return {"log",
          "list|best|merge FILE...",
          "list a tuning log's trials or winners, or merge other logs into it",
          {log_flag(),
           {"workload", "WORKLOAD", "only this workload"},
           {"target", "NAME", "only this target"},
           {"extract", "DIR",
            "with best: write each winner's schedule, plan, source and cubin to a folder in DIR"}},
          run};
}

}  // namespace kernfit::cli
