
#include "cli/log_actions.h"
#include "cli/output.h"
#include "cli/overwriting.h"
#include "cli/reference.h"
#include "cli/shared_flags.h"
#include "core/files.h"
#include "core/terminal.h"
#include "core/text.h"
#include "tuner/report/page.h"

namespace kernfit::cli {
namespace {

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

Json board_json(const BoardSummary& board) {
  return {{"target", board.target},           {"device", board.device},       {"mode", to_string(board.mode)},
          {"total_us", board.total_us()},     {"tasks", board.layers.size()}, {"trials", board.trials},
          {"missing", to_json(board.missing)}};
}

ExitCode run(const Arguments& arguments) {
  const std::string output = arguments.text("output").value_or("report.html");
  require_replaceable(output, {"a report of kernfit's", kReportStart});
  const std::vector<Task> tasks = arguments.positional().empty()
                                      ? std::vector<Task>()
                                      : work_of(arguments, sampled_options(arguments)).tasks();
  const TuningLog log(log_path(arguments), LogAccess::Read);
  const ReportedLog reported{file_name(log_path(arguments)), summarize(log, tasks, filter_of(arguments))};
  ReportedLog other;
  if (const auto path = arguments.text("compare"))
    other = {file_name(*path), summarize(TuningLog(*path, LogAccess::Read), tasks, {})};

  if (reported.boards.empty() && holds_data(output))
    throw input_error("{} has no trials for this report, so {} is left as it is", log_path(arguments),
                      output);
  const auto names = mapped(arguments.positional(), file_name);
  write_file(output, report_page(names.empty() ? reported.name : joined(names, ", "), reported, log, other));
  if (reported.boards.empty()) print_err("note: {} has no trials for this report\n", log_path(arguments));
  arguments.has("json")
      ? print_json(JsonObject{{"output", output}, {"boards", array_of(reported.boards, board_json)}})
      : print_out("Wrote {}.\n", output);
  return kDone;
}

}  // namespace

Subcommand report_command() {
  return {"report", "[WORK...]", "write a log's results as one HTML page",
          with_model_flags({log_flag(),
                            tuned_on_flag(),
                            {"output,o", "FILE", "the page (default report.html)"},
                            {"target", "NAME", "only this target"},
                            {"compare", "FILE", "another log, to set each layer's time against"}}),
          run};
}

}  // namespace kernfit::cli
