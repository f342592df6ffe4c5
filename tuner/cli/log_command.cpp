#include <fmt/format.h>

#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "kernfit/errors.h"
#include "tuner/cli/command.h"
#include "tuner/cli/output.h"
#include "tuner/cli/shared_flags.h"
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

ExitCode run(const Arguments& arguments) {
  if (arguments.positional().size() != 1)
    throw InputError("log takes one action, list or best; name the file with --log");
  const std::string action = lower_case(arguments.positional().front());
  if (action != "list" && action != "best") {
    throw InputError(
        fmt::format("unknown action '{}'; {}", printable(action), suggest(action, {"list", "best"})));
  }
  const std::optional<std::string> destination = arguments.text("extract");
  if (destination && action != "best")
    throw InputError("--extract goes with 'log best': only winners keep their kernels");

  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  RecordPrinter printer(arguments.has("json"));
  if (action == "list") {
    log.for_each_trial(filter, [&](const Record& record) { printer.print(record); });
  } else {
    for (const Record& record : log.winners(filter)) {
      std::optional<std::string> folder;
      if (destination) {
        folder = std::filesystem::path(*destination) / std::to_string(record.id);
        extract(log.kernel_of(record), *folder);
      }
      printer.print(record, folder);
    }
  }
  printer.finish();
  return kDone;
}

}  // namespace

Subcommand log_command() {
  return {"log",
          "list|best",
          "list every trial in a tuning log, or each workload's winner",
          {log_flag(),
           {"workload", "WORKLOAD", "only this workload"},
           {"target", "NAME", "only this target"},
           {"extract", "DIR",
            "with best: write each winner's schedule, plan, source and cubin to a folder in DIR"}},
          run};
}

}  // namespace kernfit::cli
