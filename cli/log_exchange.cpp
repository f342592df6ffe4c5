// `log export`, `import` and `merge`.

#include "cli/log_actions.h"
#include "cli/output.h"
#include "cli/shared_flags.h"
#include "core/output_file.h"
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
      selection.for_each([&](const WholeRecord& whole) { out.write(json_line(whole)); });
  if (selection.only_winners || selection.filter.target) return count;
  for (const Start& start : selection.log.starts()) {
    if (selection.filter.workload.value_or(start.workload) == start.workload) out.write(json_line(start));
  }
  return count;
}

std::int64_t write_csv(const Selection& selection, OutputFile& out) {
  out.write(csv_heading());
  return selection.for_each([&](const WholeRecord& whole) { out.write(csv_line(whole.record)); });
}

std::int64_t write_t4(const Selection& selection, OutputFile& out) {
  std::vector<Record> records;
  selection.for_each([&](const WholeRecord& whole) { records.push_back(whole.record); });
  records = of_one_problem(std::move(records));
  out.write(t4_results(records));
  return std::ssize(records);
}

std::int64_t write_header(const Selection& selection, OutputFile& out) {
  out.write(defines_header(of_one_problem(selection.log.winners(selection.filter)).front()));
  return 1;
}

struct Format {
  std::string name;
  /// Of a file that gets this format unless --format says otherwise.
  std::string ending;
  std::int64_t (*write)(const Selection&, OutputFile&);
};

Format format_of(const Arguments& arguments, const std::string& path) {
  const std::vector<Format> formats = {{"jsonl", ".jsonl", write_json_lines},
                                       {"csv", ".csv", write_csv},
                                       {"t4", ".t4.json", write_t4},
                                       {"header", ".h", write_header}};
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
  refuse_to_overwrite(paths.front());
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
    fmt::print(stderr, "note: left out {}: {}\n", counted(count, "record"), reason);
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
    fmt::print("Merged {} of {} into {}, where {} new.\n", counted(counts.read, "trial"),
               counted(sources, "log"), log,
               counts.added == 1 ? "1 is" : fmt::format("{} are", counts.added));
  }
  if (workloads.empty()) return;
  fmt::print(
      "Took {} and {} from AutoTVM. Its times do not count as measurements.\nTo tune them: kernfit tune "
      "--imported --log {}\n",
      counted(std::ssize(workloads), "task"), counted(tilings, "starting point"), log);
}

}  // namespace

void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code unknown;
  for (const std::string& input : inputs) {
    if (fs::equivalent(output, input, unknown)) throw input_error("-o would overwrite {}", input);
  }
  if (fs::is_regular_file(output, unknown) && is_database(output))
    throw input_error("{} is a database, which the output would replace; name the log to read with --log",
                      output);
}

ExitCode export_log(const Arguments& arguments) {
  const std::optional<std::string> path = export_path(arguments);
  const Format format = format_of(arguments, path.value_or(""));
  const RecordFilter filter = filter_of(arguments);
  const TuningLog log(log_path(arguments), LogAccess::Read);
  OutputFile out = open_export(path);
  const std::int64_t count = format.write({log, filter, arguments.has("best")}, out);
  out.sync();
  out.finish();
  if (!path) return kDone;
  arguments.has("json")
      ? print_json(JsonObject{{"output", *path}, {"format", format.name}, {"written", count}})
      : fmt::print("Wrote {} to {}.\n", counted(count, "trial"), *path);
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
