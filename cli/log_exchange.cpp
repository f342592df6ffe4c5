// `log export`, `import` and `merge`.

#include "cli/log_actions.h"
#include "cli/output.h"
#include "cli/overwriting.h"
#include "cli/shared_flags.h"
#include "core/output_file.h"
#include "core/terminal.h"
#include "core/text.h"
#include "interop/autotvm/carry_over.h"
#include "interop/user_kernel/export.h"
#include "tuner/log/merge.h"
#include "tuner/log/text_forms.h"

namespace kernfit::cli {
namespace {

namespace fs = std::filesystem;

struct Selection {
  const TuningLog& log;
  RecordFilter filter;
  bool only_winners = false;

  [[nodiscard]] std::vector<Start> starts() const {
    if (only_winners || filter.target || filter.tuned_on) return {};
    std::vector<Start> all = log.starts();
    std::erase_if(
        all, [&](const Start& start) { return filter.workload.value_or(start.workload) != start.workload; });
    return all;
  }

  /// Gives how many there were.
  std::int64_t for_each(const std::function<void(const WholeRecord&)>& visit) const {
    std::int64_t count = 0;
    const auto take = [&](const WholeRecord& whole) {
      ++count;
      visit(whole);
    };
    if (!only_winners) {
      log.for_each_whole(filter, take);
      return count;
    }
    for (const Record& record : log.all_winners(filter)) take({record, log.kernel_of(record)});
    return count;
  }
};

std::int64_t write_json_lines(const Selection& selection, OutputFile& out) {
  const std::int64_t count =
      selection.for_each([&](const WholeRecord& whole) { out.write(without_controls(json_line(whole))); });
  for (const Start& start : selection.starts()) out.write(without_controls(json_line(start)));
  return count;
}

std::int64_t write_csv(const Selection& selection, OutputFile& out) {
  out.write(csv_heading());
  return selection.for_each(
      [&](const WholeRecord& whole) { out.write(without_controls(csv_line(whole.record))); });
}

std::int64_t write_t4(const Selection& selection, OutputFile& out) {
  std::vector<Record> records;
  selection.for_each([&](const WholeRecord& whole) { records.push_back(whole.record); });
  records = of_one_problem(std::move(records));
  out.write(without_controls(t4_results(records)));
  return std::ssize(records);
}

std::int64_t write_header(const Selection& selection, OutputFile& out) {
  const std::vector<Record> winners = of_one_problem(selection.log.winners(selection.filter));
  const auto rank = [](const Record& record) { return std::pair(!record.confirmed, record.time_us()); };
  out.write(without_controls(defines_header(std::ranges::min(winners, {}, rank))));
  return 1;
}

struct Format {
  std::string name;
  /// Of a file that gets this format unless --format says otherwise.
  std::string ending;
  std::int64_t (*write)(const Selection&, OutputFile&);
  FileKind kind;
};

Format format_of(const Arguments& arguments, const std::string& path) {
  const std::vector<Format> formats = {
      {"jsonl", ".jsonl", write_json_lines, {"an exported log", R"({"kernfit_log":)"}},
      {"csv", ".csv", write_csv, {"an exported CSV file", "workload,target,device,toolchain,"}},
      {"t4",
       ".t4.json",
       write_t4,
       {"an exported T4 file",
        R"({"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds", "mode":)"}},
      {"header", ".h", write_header, {"an exported header", "/* The best config of "}}};
  if (const auto typed = arguments.text("format"))
    return find_named(formats, *typed, "format", &Format::name);
  for (const Format& format : formats) {
    if (lower_case(path).ends_with(format.ending)) return format;
  }
  return formats.front();
}

std::optional<std::string> export_path(const Arguments& arguments) {
  std::vector<std::string> paths(arguments.positional().begin() + 1, arguments.positional().end());
  if (arguments.has("output")) paths.push_back(arguments.required("output"));
  if (paths.size() > 1) throw InputError("'log export' writes one file, and reads the log that --log names");
  if (paths.empty() || paths.front() == "-") return std::nullopt;
  return paths.front();
}

/// A place that cannot be written is a bad argument, unlike a disk that fills up later.
OutputFile open_export(const std::optional<std::string>& path) {
  try {
    return OutputFile(path.value_or(std::string(OutputFile::kStandardOutput)));
  } catch (const EnvironmentError& error) {
    throw InputError(error.what());
  }
}

void print_import(const Arguments& arguments, std::int64_t sources, const MergeCounts& counts,
                  const StartCollector& foreign) {
  const std::string log = log_path(arguments);
  const std::vector<std::string> workloads = foreign.workloads();
  std::int64_t left_out = 0;
  for (const auto& [reason, count] : foreign.left_out()) {
    print_err("note: left out {}: {}\n", counted(count, "record"), reason);
    left_out += count;
  }
  const std::vector<Start> starts = foreign.starts();
  const std::int64_t tilings =
      std::ranges::count_if(starts, [](const Start& start) { return !start.tiling.empty(); });
  if (arguments.has("json")) {
    const auto tasks = array_of(workloads, [](auto& workload) { return JsonObject{{"workload", workload}}; });
    print_json(JsonObject{{"log", log},
                          {"sources", sources},
                          {"read", counts.read},
                          {"added", counts.added},
                          {"tasks", tasks},
                          {"starting_points", tilings},
                          {"left_out", left_out}});
    return;
  }
  if (counts.read > 0 || workloads.empty()) {
    print_out("Merged {} of {} into {}, where {} new.\n", counted(counts.read, "trial"),
              counted(sources, "log"), log, counts.added == 1 ? "1 is" : fmt::format("{} are", counts.added));
  }
  if (workloads.empty()) return;
  print_out(
      "Took {} and {} from AutoTVM. Its times do not count as measurements.\nTo tune them: kernfit tune "
      "--imported --log {}\n",
      counted(std::ssize(workloads), "task"), counted(tilings, "starting point"), log);
}

}  // namespace

ExitCode export_log(const Arguments& arguments) {
  const std::optional<std::string> path = export_path(arguments);
  const Format format = format_of(arguments, path.value_or(""));
  if (path) require_replaceable(*path, format.kind);
  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  OutputFile out = open_export(path);
  const Selection selection{log, filter, arguments.has("best")};
  const std::int64_t count = format.write(selection, out);
  const bool is_filtered = filter.workload || filter.target || filter.tuned_on || arguments.has("best");
  if (count == 0 && path && (is_filtered || holds_data(*path)) &&
      (format.name != "jsonl" || selection.starts().empty()))
    throw input_error("nothing in {} matches, so {} is not written", log_path(arguments), *path);
  out.sync();
  out.finish();
  if (!path) return kDone;
  arguments.has("json")
      ? print_json(JsonObject{{"output", *path}, {"format", format.name}, {"written", count}})
      : print_out("Wrote {} to {}.\n", counted(count, "trial"), *path);
  return kDone;
}

ExitCode import_logs(const Arguments& arguments) {
  const auto files = std::span(arguments.positional()).subspan(1);
  if (files.empty())
    throw InputError("name the logs to add, as in: kernfit log merge a.db b.jsonl --log all.db");
  std::vector<fs::path> native;
  StartCollector foreign;
  for (const std::string& file : files) {
    if (!is_database(file) && is_autotvm_log(file)) {
      read_autotvm_log(file, [&](const AutoTvmRecord& record) { foreign.take(record); });
    } else {
      native.emplace_back(file);
    }
  }
  print_import(arguments, std::ssize(files), merge_logs(native, log_path(arguments), foreign.starts()),
               foreign);
  return kDone;
}

}  // namespace kernfit::cli
