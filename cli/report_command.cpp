
#include <algorithm>

#include "cli/building.h"
#include "cli/log_actions.h"
#include "cli/output.h"
#include "cli/overwriting.h"
#include "cli/reference.h"
#include "cli/shared_flags.h"
#include "core/files.h"
#include "core/terminal.h"
#include "core/text.h"
#include "tuner/report/model_page.h"
#include "tuner/report/page.h"

namespace kernfit::cli {
namespace {

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

Json board_json(const BoardSummary& board) {
  return {{"target", board.target},           {"device", board.device},       {"mode", to_string(board.mode)},
          {"total_us", board.total_us()},     {"tasks", board.layers.size()}, {"trials", board.trials},
          {"missing", to_json(board.missing)}};
}

Json model_json(const Bundle& bundle, const ModelSummary& summary) {
  JsonArray layers;
  for (const Bundle::Layer& layer : bundle.layers) {
    const bool is_timed_alone = layer.workload.empty() && !summary.device.empty();
    layers.push_back(
        JsonObject{{"name", layer.name},
                   {"workload", layer.workload},
                   {"nodes", to_json(layer.nodes)},
                   {"time_us", summary.profile.layers_us[layers.size()]},
                   {"alone_us", is_timed_alone ? Json(summary.profile.alone_us[layers.size()]) : Json()},
                   {"roofline_us", layer.cost.roofline_us},
                   {"flops", layer.cost.flops},
                   {"weight_bytes", layer.cost.weight_bytes},
                   {"activation_bytes", layer.cost.activation_bytes}});
  }
  return {{"target", bundle.target},
          {"device", summary.device},
          {"mode", summary.device.empty() ? "estimated" : "measured"},
          {"total_us", summary.profile.latency_us},
          {"generated_us", summary.generated_us},
          {"activation_bytes", summary.activation_bytes},
          {"launches", bundle.steps.size()},
          {"layers", layers}};
}

ExitCode report_bundle(const Arguments& arguments, const std::string& output) {
  if (arguments.positional().size() > 1 || arguments.has("compare"))
    throw InputError("a bundle's report is of that bundle alone, without --compare");
  refuse_building_flags(arguments);
  const std::string& path = arguments.positional().front();
  const Bundle bundle = read_bundle(path);
  std::unique_ptr<Device> device = local_gpu(arguments);
  try {
    if (device) require_suited(bundle, device->report());
  } catch (const EnvironmentError& error) {
    print_err("note: the bundle is not run, since {}\n", error.what());
    device.reset();
  }
  const ModelSummary summary = summarize(bundle, device.get());
  if (summary.profile.latency_us == 0 && !bundle.layers.empty())
    throw environment_error(
        "{} holds no times, and no GPU here runs it; build it again, or report on its board", path);
  write_file(output, model_page(file_name(path), bundle, summary));
  arguments.has("json") ? print_json(JsonObject{{"output", output}, {"model", model_json(bundle, summary)}})
                        : print_out("Wrote {}.\n", output);
  return kDone;
}

ExitCode run(const Arguments& arguments) {
  const std::string output = arguments.text("output").value_or("report.html");
  require_replaceable(output, {"a report of kernfit's", kReportStart});
  if (std::ranges::any_of(arguments.positional(), is_bundle)) return report_bundle(arguments, output);
  std::vector<Task> tasks = arguments.positional().empty()
                                ? std::vector<Task>()
                                : work_of(arguments, sampled_options(arguments)).tasks();
  std::erase_if(tasks, std::mem_fn(&Task::is_alternative));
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
  return {"report", "[WORK... | BUNDLE]", "write a log's results, or a bundle's profile, as one HTML page",
          with_model_flags({log_flag(),
                            tuned_on_flag(),
                            {"output,o", "FILE", "the page (default report.html)"},
                            {"target", "NAME", "only this target"},
                            device_flag(),
                            {"compare", "FILE", "another log, to set each layer's time against"}}),
          run};
}

}  // namespace kernfit::cli
