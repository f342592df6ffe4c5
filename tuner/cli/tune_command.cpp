#include <fmt/format.h>

#include <csignal>

#include "core/text.h"
#include "kernfit/errors.h"
#include "tuner/cli/command.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress_display.h"
#include "tuner/cli/search_flags.h"
#include "tuner/cli/shared_flags.h"
#include "tuner/tune/shard.h"

namespace kernfit::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// The first signal ends the run in order. A second one ends it at once, which loses nothing either.
void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int /*signal*/) {
      if (interrupted != 0) std::_Exit(kInterrupted);
      interrupted = 1;
    });
  }
}

double gflops_of(const TaskResult& result, double time_us) {
  return static_cast<double>(result.task.operation->flops()) / time_us / 1e3;
}

Json task_json(const TaskResult& result) {
  JsonObject verdicts;
  for (const auto& [verdict, count] : result.verdicts) verdicts[to_string(verdict)] = count;
  const Operation& operation = *result.task.operation;
  JsonObject json{{"workload", operation.workload()}, {"op", operation.op()}, {"count", result.task.count},
                  {"flops", operation.flops()},       {"best", nullptr},      {"verdicts", verdicts}};
  if (result.best) {
    JsonObject best = record_json(*result.best);
    if (operation.flops() > 0)
      best["gflops"] = gflops_of(result, std::get<Measurement>(result.best->outcome).time_us);
    json["best"] = best;
  }
  if (result.cause) json["cause"] = to_json(*result.cause);
  if (result.is_at_floor) json["at_floor"] = true;
  if (const OwnKernel* own = as_own(operation); own != nullptr && !own->notice().empty())
    json["notice"] = own->notice();
  return json;
}

Json result_json(const TuneResult& result, const Context& context, Seconds elapsed) {
  JsonArray tasks;
  for (const TaskResult& task : result.tasks) tasks.push_back(task_json(task));
  return {{"mode", to_string(context.mode)},
          {"target", context.target},
          {"device", context.device},
          {"toolchain", context.toolchain},
          {"seconds", elapsed.count()},
          {"interrupted", result.interrupted},
          {"tasks", tasks}};
}

std::vector<std::string> task_row(const TaskResult& result) {
  std::vector<std::string> rejections;
  std::int64_t tried = 0;
  for (const auto& [verdict, count] : result.verdicts) {
    tried += count;
    if (verdict != Verdict::Valid) rejections.push_back(fmt::format("{} {}", count, to_string(verdict)));
  }
  const std::optional<double> time = result.best ? result.best->time_us() : std::nullopt;
  return {result.task.operation->label(),
          std::to_string(result.task.count),
          time ? figure(*time) : "none",
          time && result.task.operation->flops() > 0 ? figure(gflops_of(result, *time)) : "-",
          tried > 0 ? std::to_string(tried) : "-",
          rejections.empty() ? "-" : fmt::format("{}", fmt::join(rejections, ", "))};
}

std::string origin_of(const Context& context) {
  if (context.mode == Mode::Replayed) return "replayed from a recording";
  return context.mode == Mode::Measured ? "measured on " + context.target
                                        : fmt::format("predicted for {} and never run on it", context.target);
}

void print_result(const TuneResult& result, const Context& context, Seconds elapsed) {
  const bool measured = context.mode == Mode::Measured;
  Table table({"layer", ">count", fmt::format(">{} us", measured ? "best" : to_string(context.mode)),
               ">GFLOP/s", ">tried", "rejected"});
  double total_us = 0;
  std::int64_t missing = 0;
  for (const TaskResult& task : result.tasks) {
    table.add(task_row(task));
    total_us += task.best ? task.best->time_us().value_or(0) * static_cast<double>(task.task.count) : 0;
    missing += task.best ? 0 : 1;
  }
  table.print();
  for (const TaskResult& task : result.tasks) {
    const Operation& operation = *task.task.operation;
    if (task.is_at_floor)
      fmt::print("\n{} stopped early: it is within 10% of the board's peak rates.\n", operation.label());
    if (task.best && as_own(operation) != nullptr)
      fmt::print("\nBest config of {}: {}\n", operation.label(), to_string(task.best->config));
    if (!task.cause) continue;
    fmt::print("\n{} has no valid configuration: {}: {}\n", task.task.operation->label(),
               to_string(task.cause->verdict), task.cause->message);
    if (!task.cause->fix.empty()) fmt::print("  fix: {}\n", task.cause->fix);
  }
  if (total_us == 0) return;
  fmt::print("\nTotal: {} us{}, {}. Tuning took {}.\n", figure(total_us),
             missing > 0 ? fmt::format(" without the {} that found nothing", counted(missing, "task")) : "",
             origin_of(context), clock_text(elapsed));
}

void announce(const Bench& bench, std::int64_t task_count) {
  const std::string tasks = counted(task_count, "task");
  if (bench.mode == Mode::Measured) {
    const std::vector<std::string>& boards = bench.boards->names();
    fmt::print(stderr, "Measuring {} on {}{}, with {}{}.\n", tasks, bench.device,
               boards.front() == "local" ? "" : fmt::format(", at {}", fmt::join(boards, ", ")),
               bench.board_compilers ? "the boards' " : "", bench.toolchain.name());
  } else {
    fmt::print(stderr,
               "Predicting {} for {}, with {}: kernels are verified and compiled, and their times "
               "estimated.\nnote: {}\n",
               tasks, bench.target.name, bench.toolchain.name(), bench.reason);
  }
}

void print_trial(const Record& record, bool finalist) {
  const auto* measurement = std::get_if<Measurement>(&record.outcome);
  print_line(fmt::format(
      "{} {} {} {} {} {} {}", finalist ? "finalist" : "trial", record.source_hash,
      to_string(record.verdict()), measurement != nullptr ? figure(measurement->time_us) : "-",
      to_string(record.context.mode), record.context.workload, printable(to_string(record.config))));
}

/// Shows the progress of `search`, which reads `options`, and then its result.
ExitCode conduct(const Arguments& arguments, const Context& context, TuneOptions& options,
                 const std::function<TuneResult()>& search) {
  TuneResult result;
  {
    ProgressDisplay display(context.mode);
    options.on_progress = [&](const TuneProgress& progress) {
      display.show(progress);
      return interrupted == 0;
    };
    try {
      result = search();
    } catch (const EnvironmentError& error) {
      throw EnvironmentError(fmt::format("{}\nEvery finished trial is in {}; the same command resumes.",
                                         error.what(), log_path(arguments)));
    }
  }

  const Seconds elapsed = std::chrono::steady_clock::now() - options.started;
  arguments.has("json") ? print_json(result_json(result, context, elapsed))
                        : print_result(result, context, elapsed);
  if (result.interrupted) {
    fmt::print(stderr, "Interrupted. Every finished trial is in {}; the same command resumes.\n",
               log_path(arguments));
    return kInterrupted;
  }
  return std::ranges::all_of(result.tasks, [](const TaskResult& task) { return task.best.has_value(); })
             ? kDone
             : kRejected;
}

ExitCode run_replay(const Arguments& arguments, TuneOptions& options) {
  const Replay opened = open_replay(arguments, options);
  catch_interrupts();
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
  const BenchOptions setup = bench_options(arguments);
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
  std::signal(SIGINT, [](int /*signal*/) { std::_Exit(kInterrupted); });
  Bench bench = open_bench(setup);
  catch_interrupts();
  TuningLog log(log_path(arguments), LogAccess::Write);
  announce(bench, std::ssize(tasks));
  const Context context = bench.context_of(*list.tasks().front().operation);
  return conduct(arguments, context, options,
                 [&] { return tasks.empty() ? TuneResult() : tune(tasks, std::move(bench), log, options); });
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
