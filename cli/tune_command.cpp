

#include "cli/command.h"
#include "cli/output.h"
#include "cli/progress_display.h"
#include "cli/search_flags.h"
#include "cli/shared_flags.h"
#include "cli/tune_output.h"
#include "core/errors.h"
#include "core/interrupts.h"
#include "core/terminal.h"
#include "tuner/tune/tune.h"

namespace kernfit::cli {
namespace {

/// Shows the progress of `search`, which reads `options`, and then its result.
ExitCode conduct(const Arguments& arguments, const Context& context, TuneOptions& options,
                 const std::function<TuneResult()>& search) {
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
  arguments.has("json") ? print_json(result_json(result, context, elapsed))
                        : print_result(result, context, elapsed);
  if (result.interrupted) {
    print_err("Interrupted. Every finished trial is in {}; the same command resumes.\n", log_path(arguments));
    return kInterrupted;
  }
  return std::ranges::all_of(result.tasks, [](const TaskResult& task) { return task.best.has_value(); })
             ? kDone
             : kRejected;
}

ExitCode run_replay(const Arguments& arguments, TuneOptions& options) {
  const Replay opened = open_replay(arguments, options);
  set_interrupt_policy(OnInterrupt::Finish);
  TuningLog log(log_path(arguments), LogAccess::Write);
  return conduct(arguments, opened.context, options,
                 [&] { return replay(opened.problem, opened.recording, opened.context, log, options); });
}

ExitCode run(const Arguments& arguments) {
  TuneOptions options{.trials = arguments.integer("trials", 1),
                      .time = arguments.duration("time"),
                      .search = search_options(arguments)};
  options.trial_limit = arguments.duration("trial-timeout").value_or(options.trial_limit);
  if (arguments.has("verbose")) options.on_trial = print_trial;
  if (arguments.has("replay")) return run_replay(arguments, options);
  const Shard shard = parse_shard(arguments.text("shard").value_or("1/1"));
  MeasurementOptions setup = measurement_options(arguments);
  if (options.time) setup.remotes.deadline = Patience::lasting(*options.time).deadline;
  const TaskList list = work_of(arguments);
  if (list.tasks().empty())
    throw InputError("there is no layer to tune; 'kernfit tasks' lists what the model holds");
  adopt_file_settings(list.tasks(), options);

  const std::vector<Task> tasks = tasks_of(shard, list.tasks());
  if (shard.count > 1) {
    print_line(fmt::format("note: shard {} of {} has {} of the {}", shard.index, shard.count, tasks.size(),
                           counted(std::ssize(list.tasks()), "task")));
  }

  // Until there is a trial to lose, a signal may as well end the program.
  set_interrupt_policy(OnInterrupt::Exit);
  MeasurementContext measurement = open_measurement(setup);
  require_families(options.search, list.tasks(), measurement.target);
  set_interrupt_policy(OnInterrupt::Finish);
  TuningLog log(log_path(arguments), LogAccess::Write);
  announce(measurement, std::ssize(tasks));
  const Context context = measurement.context_of(*list.tasks().front().operation);
  return conduct(arguments, context, options, [&] {
    return tasks.empty() ? TuneResult() : tune(tasks, std::move(measurement), log, options);
  });
}

}  // namespace

Subcommand tune_command() {
  return {
      "tune", "WORK...", "find the fastest kernel for each layer, and log it",
      with_model_flags(with_search_flags(with_remote_flags(
          {{"target", "NAME",
            "a board, an architecture or a TOML file; unless the local GPU or a remote is one, times are "
            "predicted"},
           log_flag(),
           {"imported", "", "also tune the tasks that 'log import' took from AutoTVM logs"},
           {"time", "TIME", "the limit on the whole run, such as 90s or 5m"},
           {"trials", "N",
            "the candidates to compile for each task, earlier runs' included (default 100 without "
            "--time; 6 when predicting)"},
           {"jobs", "N", "how many compilers run at once (default: one a core)"},
           device_flag(),
           nvrtc_flag(),
           compile_timeout_flag(),
           {"trial-timeout", "TIME", "the limit on one candidate on the GPU (default 10s)"},
           {"shard", "K/N", "tune only part K of N of the tasks, from 1; 'log merge' joins the parts' logs"},
           {"verbose,v", "", "print a line for each trial, once it is in the log"}}))),
      run};
}

}  // namespace kernfit::cli
