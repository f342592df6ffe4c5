#include <fmt/format.h>

#include <csignal>

#include "kernfit/errors.h"
#include "tuner/cli/command.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress_display.h"
#include "tuner/cli/search_flags.h"
#include "tuner/cli/shared_flags.h"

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

void print_result(const TuneResult& result, const Context& context, Seconds elapsed) {
  const bool measured = context.mode == Mode::Measured;
  Table table({"layer", ">count", measured ? ">best us" : ">predicted us", ">GFLOP/s", ">tried", "rejected"});
  double total_us = 0;
  std::int64_t missing = 0;
  for (const TaskResult& task : result.tasks) {
    table.add(task_row(task));
    total_us += task.best ? task.best->time_us().value_or(0) * static_cast<double>(task.task.count) : 0;
    missing += task.best ? 0 : 1;
  }
  table.print();
  for (const TaskResult& task : result.tasks) {
    if (!task.cause) continue;
    fmt::print("\n{} has no valid configuration: {}: {}\n", task.task.operation->label(),
               to_string(task.cause->verdict), task.cause->message);
    if (!task.cause->fix.empty()) fmt::print("  fix: {}\n", task.cause->fix);
  }
  if (total_us == 0) return;
  fmt::print("\nTotal: {} us{}, {}. Tuning took {}.\n", figure(total_us),
             missing > 0 ? fmt::format(" without the {} that found nothing", counted(missing, "task")) : "",
             measured ? "measured on " + context.target
                      : fmt::format("predicted for {} and never run on it", context.target),
             clock_text(elapsed));
}

void announce(const Bench& bench, const TaskList& list) {
  const std::string tasks = counted(std::ssize(list.tasks()), "task");
  if (bench.mode == Mode::Measured) {
    fmt::print(stderr, "Measuring {} on {}, with {}.\n", tasks, bench.device, bench.toolchain.name());
  } else {
    fmt::print(stderr,
               "Predicting {} for {}, with {}: kernels are verified and compiled, and their times "
               "estimated.\nnote: {}\n",
               tasks, bench.target.name, bench.toolchain.name(), bench.reason);
  }
}

ExitCode run(const Arguments& arguments) {
  TuneOptions options{.trials = arguments.integer("trials", 1),
                      .time = arguments.duration("time"),
                      .search = search_options(arguments)};
  options.trial_limit = arguments.duration("trial-timeout").value_or(options.trial_limit);
  const BenchOptions setup = bench_options(arguments);
  const TaskList list = work_of(arguments);
  if (list.tasks().empty())
    throw InputError("there is no layer to tune; 'kernfit tasks' lists what the model holds");

  catch_interrupts();
  Bench bench = open_bench(setup);
  TuningLog log(log_path(arguments), LogAccess::Write);
  announce(bench, list);
  const Context context = bench.context_of(*list.tasks().front().operation);
  TuneResult result;
  {
    ProgressDisplay display(bench.mode);
    options.on_progress = [&](const TuneProgress& progress) {
      display.show(progress);
      return interrupted == 0;
    };
    result = tune(list.tasks(), std::move(bench), log, options);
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

}  // namespace

Subcommand tune_command() {
  return {"tune", "WORK...", "find the fastest kernel for each layer, and log it",
          with_model_flags(with_search_flags(
              {{"target", "NAME",
                "a board, an architecture or a TOML file; unless the local GPU is one, times are predicted"},
               log_flag(),
               {"time", "TIME", "the limit on the whole run, such as 90s or 5m"},
               {"trials", "N",
                "the candidates to compile for each task, earlier runs' included (default 100 without "
                "--time; 6 when predicting)"},

               {"jobs", "N", "how many compilers run at once (default: one a core)"},
               device_flag(),
               nvrtc_flag(),
               compile_timeout_flag(),
               {"trial-timeout", "TIME", "the limit on one candidate on the GPU (default 10s)"}})),
          run};
}

}  // namespace kernfit::cli
