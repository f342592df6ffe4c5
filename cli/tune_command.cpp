

#include "cli/building.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/overwriting.h"
#include "cli/progress_display.h"
#include "cli/quantizing.h"
#include "cli/reference.h"
#include "cli/samples.h"
#include "cli/search_flags.h"
#include "cli/shared_flags.h"
#include "cli/tune_output.h"
#include "cli/work.h"
#include "core/errors.h"
#include "core/interrupts.h"
#include "core/terminal.h"
#include "kernels/gemm/mma_table.h"
#include "tuner/tune/ranged_tuning.h"

namespace kernfit::cli {
namespace {

/// Shows the progress of `search`, which reads `options`, and then its result. If it went well, `cover`
/// may give the whole model's time, and `build` follows.
ExitCode conduct(const Arguments& arguments, const Context& context, TuneOptions& options,
                 const std::function<TuneResult()>& search,
                 const std::function<std::optional<Cover>()>& cover = {},
                 const std::function<JsonObject()>& build = {}) {
  TuneResult result;
  {
    ProgressDisplay display(context.mode);
    options.on_progress = [&](const TuneProgress& progress) {
      display.show(progress);
      return !was_interrupted();
    };
    try {
      result = search();
    } catch (const EnvironmentError& error) {
      throw environment_error("{}\nEvery reported trial is in {}; the same command resumes.", error.what(),
                              log_path(arguments));
    }
  }

  const Seconds elapsed = std::chrono::steady_clock::now() - options.started;
  const bool is_whole = !result.interrupted && std::ranges::all_of(result.tasks, [](const TaskResult& task) {
    return task.best || task.task.is_alternative;
  });
  const std::optional<Cover> whole = cover && is_whole ? cover() : std::nullopt;
  if (!arguments.has("json")) print_result(result, context, elapsed, whole);
  const bool builds = build && is_whole;
  const JsonObject built = builds ? build() : JsonObject();
  if (arguments.has("json")) {
    Json json = result_json(result, context, elapsed, whole);
    if (builds) json.as_object()["build"] = built;
    print_json(json);
  }
  if (result.interrupted) {
    print_err("Interrupted. Every finished trial is in {}; the same command resumes.\n", log_path(arguments));
    return kInterrupted;
  }
  if (build && !builds) print_err("No bundle was written, since a task has no valid kernel.\n");
  return is_whole ? kDone : kRejected;
}

/// What would keep the bundle from being written is better said before tuning than after.
void check_bundle_flags(const Arguments& arguments) {
  if (!arguments.has("output")) {
    for (const Flag& flag : with_bundle_flags({})) {
      if (arguments.has(flag.long_name())) throw input_error("--{} goes with -o BUNDLE", flag.long_name());
    }
    return;
  }
  if (arguments.has("shard") || arguments.has("replay") || arguments.has("imported"))
    throw InputError(
        "-o needs every layer of one model, so it does not go with --shard, --replay or --imported");
  if (arguments.has("refine") && arguments.has("remote"))
    throw InputError("--refine runs the model on this machine's GPU, so it does not go with --remote");
  const std::string path = arguments.required("output");
  require_replaceable(path, kBundleFile);
  if (std::filesystem::weakly_canonical(std::filesystem::absolute(path)) ==
      std::filesystem::weakly_canonical(std::filesystem::absolute(log_path(arguments))))
    throw input_error("-o: {} is the log", path);
}

/// Nothing unless the work is one model.
std::optional<Cover> whole_model(const Arguments& arguments, const ModelOptions& options,
                                 const KernelSources& sources) {
  const std::vector<std::string>& work = arguments.positional();
  if (work.size() != 1 || !is_model_file(work.front())) return std::nullopt;
  const ModelSource model(work.front());
  Cover cover = model.cover(options, inputs_of(arguments.all("input"), model.input_names()), sources);
  return cover.missing == 0 ? std::optional(std::move(cover)) : std::nullopt;
}

/// Adds the tasks of the model that has in f16 what the log has measured as no faster in 8 bits.
void add_mixed_form(const Arguments& arguments, const ModelOptions& options, const KernelSources& sources,
                    std::vector<Task>& tasks) {
  const ModelSource model(arguments.positional().front());
  const auto mixed = model.mixed(options, inputs_of(arguments.all("input"), model.input_names()), sources);
  if (!mixed) return;
  const TaskList list = work_of(arguments, mixed->options);
  for (const Task& task : list.tasks()) {
    const auto is_same = [&](const Task& other) {
      return other.operation->workload() == task.operation->workload();
    };
    if (std::ranges::none_of(tasks, is_same)) tasks.push_back({task.operation, task.count, true});
  }
}

ExitCode run_replay(const Arguments& arguments, TuneOptions& options) {
  const Replay opened = open_replay(arguments, options);
  set_interrupt_policy(OnInterrupt::Finish);
  TuningLog log(log_path(arguments), LogAccess::Write);
  return conduct(arguments, opened.context, options,
                 [&] { return replay(opened.problem, opened.recording, opened.context, log, options); });
}

void suggest_f16_accumulators(const std::vector<Task>& tasks, const Target& target) {
  if (!gemm::f16_accumulators_are_faster(target) ||
      std::ranges::none_of(tasks, [](const Task& task) { return can_accumulate_f16(*task.operation); }))
    return;
  print_line(fmt::format(
      "note: --accumulate f16 doubles the peak rate of {}, and rounds more; 'kernfit check' shows how much",
      target.name));
}

std::vector<Task> share_of(const Shard& shard, const std::vector<Task>& all) {
  std::vector<Task> tasks = tasks_of(shard, all);
  if (shard.count > 1)
    print_line(fmt::format("note: shard {} of {} has {} of the {}", shard.index, shard.count, tasks.size(),
                           counted(std::ssize(all), "task")));
  return tasks;
}

/// Of the tasks that the model's fastest forms take. Empty where those are not known.
std::set<std::string> keys_of_covers(const Arguments& arguments, const ModelOptions& model,
                                     const Shard& shard, const KernelSources& sources) {
  if (shard.count > 1) return {};
  std::set<std::string> keys;
  for (const ModelOptions& shape : model.for_each_shape()) {
    std::optional<Cover> whole = whole_model(arguments, shape, sources);
    if (!whole) return {};
    keys.merge(whole->keys);
  }
  return keys;
}

void check_work(const TaskList& list, bool builds) {
  if (std::ranges::any_of(list.blockers(), [](const std::string& reason) { return reason != kNoWeights; }))
    print_line("warning: its layers can be tuned, but the model cannot be built:" + blockers_text(list));
  if (list.tasks().empty() && !builds)
    throw InputError("there is no layer to tune; 'kernfit tasks' lists what the model holds");
}

void require_measuring(const Arguments& arguments, const TaskList& list,
                       const MeasurementContext& measurement) {
  if (measurement.mode == Mode::Measured || arguments.has("allow-untuned") || list.tasks().empty()) return;
  throw NotTuned(
      fmt::format("a bundle takes measured kernels, and {}\nTune on that board or with --remote, or add "
                  "--allow-untuned to use predictions.",
                  measurement.reason));
}

ExitCode run(const Arguments& arguments) {
  TuneOptions options{.trials = arguments.integer("trials", 1),
                      .time = arguments.duration("time"),
                      .search = search_options(arguments)};
  options.trial_limit = arguments.duration("trial-timeout").value_or(options.trial_limit);
  if (arguments.has("verbose")) options.on_trial = print_trial;
  check_bundle_flags(arguments);
  if (arguments.has("replay")) return run_replay(arguments, options);
  const Shard shard = parse_shard(arguments.text("shard").value_or("1/1"));
  MeasurementOptions setup = measurement_options(arguments);
  if (options.time) setup.remotes.deadline = Patience::lasting(*options.time).deadline;
  ModelOptions model = sampled_options(arguments);
  TaskList list = work_of(arguments, model);
  std::optional<Building> building;
  if (arguments.has("refine") && !list.ranged().empty()) throw InputError(std::string(kRefinesNoRanges));
  if (arguments.has("output")) building.emplace(arguments, model, nullptr);
  check_work(list, building.has_value());
  adopt_file_settings(list.tasks(), options);

  // Until there is a trial to lose, a signal may as well end the program.
  set_interrupt_policy(OnInterrupt::Exit);
  MeasurementContext measurement = open_measurement(setup);
  if (std::ranges::any_of(arguments.positional(), is_model_file) &&
      fall_back_to_f16(mapped(list.tasks(), [](const Task& task) { return task.operation.get(); }),
                       measurement.target, model)) {
    list = work_of(arguments, model);
    if (building) building.emplace(arguments, model, nullptr);
  }
  std::vector<Task> tasks = share_of(shard, list.tasks());
  if (building) require_measuring(arguments, list, measurement);
  require_families(options.search, list.tasks(), measurement.target);
  if (!arguments.has("accumulate")) suggest_f16_accumulators(tasks, measurement.target);
  set_interrupt_policy(OnInterrupt::Finish);
  TuningLog log(log_path(arguments), LogAccess::Write);
  if (model.calibration && shard.count == 1) add_mixed_form(arguments, model, {measurement, &log}, tasks);
  std::erase_if(tasks, [&](const Task& task) {
    return task.is_alternative && task.operation->spaces(measurement.target).empty();
  });
  announce(measurement, std::ssize(tasks));
  const Context context = list.tasks().empty()
                              ? Context{.target = measurement.target.name, .mode = measurement.mode}
                              : measurement.context_of(*list.tasks().front().operation);
  const MeasurementContext board{
      .mode = measurement.mode, .target = measurement.target, .device = measurement.device};
  const auto cover = [&] {
    return list.blockers().empty() && !tasks.empty() && shard.count == 1
               ? whole_model(arguments, model, {board, &log, true})
               : std::nullopt;
  };
  const auto keys = [&] { return keys_of_covers(arguments, model, shard, {board, &log, true}); };
  const auto search = [&] {
    if (!list.ranged().empty() && list.blockers().empty())
      return tune_ranges(
          tasks, list.ranged(), shard, std::move(measurement), [&] { return open_measurement(setup); }, keys,
          log, options);
    return tasks.empty() ? TuneResult() : tune(tasks, std::move(measurement), log, options);
  };
  if (!building) return conduct(arguments, context, options, search, cover);
  return conduct(arguments, context, options, search, cover, [&] {
    set_interrupt_policy(OnInterrupt::Exit);
    return save_bundle(std::move(*building).finish(open_measurement(measurement_options(arguments)),
                                                   arguments.has("allow-untuned")),
                       arguments);
  });
}

}  // namespace

Subcommand tune_command() {
  return {
      "tune", "WORK... [-o BUNDLE]",
      "find the fastest kernel for each layer, log it, and build the model if asked",
      with_model_flags(with_search_flags(with_remote_flags(with_bundle_flags(
          {{"target", "NAME",
            "a board, an architecture or a TOML file; unless the local GPU or a remote is one, times are "
            "predicted"},
           log_flag(),
           constant_flag(),
           {"imported", "", "also tune the tasks that 'log import' took from AutoTVM logs"},
           {"time", "TIME", "the limit on the whole run, such as 90s or 5m"},
           {"trials", "N",
            "the candidates to compile for each task, earlier runs' included (without --time, up to "
            "100 while the total still falls; 6 when predicting)"},
           {"jobs", "N", "how many compilers run at once (default: one a core)"},
           device_flag(),
           nvrtc_flag(),
           compile_timeout_flag(),
           {"trial-timeout", "TIME", "the limit on one candidate on the GPU (default 10s)"},
           {"shard", "K/N", "tune only part K of N of the tasks, from 1; 'log merge' joins the parts' logs"},
           {"verbose,v", "", "print a line for each trial, once it is in the log"}})))),
      run};
}

}  // namespace kernfit::cli
