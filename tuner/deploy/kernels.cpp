#include "tuner/deploy/kernels.h"

#include <set>

#include "core/text.h"
#include "kernels/verify/verify.h"
#include "measure/compile/cubin.h"
#include "search/strategy.h"
#include "tuner/deploy/generated.h"

namespace kernfit {
namespace {

constexpr int kMostPredictions = 2000;
constexpr std::size_t kMostNamedLayers = 20;

std::string cause_of(const Rejection& rejection) {
  return fmt::format("{}: {}", to_string(rejection.verdict()), rejection.findings.front().message);
}

/// Why the log has nothing to deploy for a workload.
std::string what_the_log_holds(const TuningLog* log, const std::string& workload, const std::string& target) {
  if (log == nullptr) return "there is no log";
  std::map<std::string_view, int> failures;
  std::set<std::string> others;
  log->for_each_trial({workload}, [&](const Record& record) {
    if (record.verdict() == Verdict::Valid) {
      others.insert(
          fmt::format("{} for {}", to_string(record.context.mode), printable(record.context.target)));
    } else if (record.context.target == target) {
      ++failures[to_string(record.verdict())];
    }
  });
  std::vector<std::string> held(others.begin(), others.end());
  for (const auto& [verdict, count] : failures) held.push_back(fmt::format("{} {}", count, verdict));
  return held.empty() ? "it was never tuned" : fmt::format("the log has only: {}", fmt::join(held, ", "));
}

Outcome<Kernel> logged_kernel(const TuningLog& log, const Record& record, const Target& target) {
  StoredKernel stored = log.kernel_of(record);
  const CubinContents contents = read_cubin(stored.cubin);
  if (contents.arch != target.arch)
    return reject(Verdict::Unsupported, fmt::format("its cubin is for sm_{}", contents.arch));
  Kernel kernel{std::move(stored.plan),
                {std::move(stored.source), std::move(stored.cubin), contents.kernels},
                std::nullopt,
                record.context.toolchain};
  if (record.context.mode == Mode::Measured) kernel.measured = record.context;
  Outcome<VerifiedBinary> verified = verify_binary(kernel.plan, kernel.binary, target);
  if (auto* rejection = std::get_if<Rejection>(&verified)) return std::move(*rejection);
  return kernel;
}

/// Goes down the cost model's ranking until a candidate passes both stages of the verifier.
class Prediction {
 public:
  Prediction(OperationPtr operation, const Bench& bench)
      : operation_(std::move(operation)),
        bench_(bench),
        ranking_(make_strategy(StrategyKind::Bayes, operation_->spaces(bench.target), 0)) {
    start_next();
  }

  Kernel finish() {
    for (; compiled_.valid(); start_next()) {
      Outcome<Binary> binary = compiled_.get();
      if (binary.index() == 0 &&
          verify_binary(emitted_.plan, std::get<Binary>(binary), bench_.target).index() == 0) {
        return {emitted_.plan, std::get<Binary>(std::move(binary)), std::nullopt, bench_.toolchain.name()};
      }
    }
    return {emitted_.plan, {emitted_.source}};
  }

 private:
  void start_next() {
    std::string cause = "every config breaks a rule of its space";
    while (++attempts_ < kMostPredictions) {
      const std::optional<Config> config = ranking_->propose();
      if (!config) break;
      ranking_->skip(*config);

      Outcome<Emitted> outcome = make_candidate(*operation_, *config, bench_.target).emitted;
      if (const auto* rejection = std::get_if<Rejection>(&outcome)) {
        cause = cause_of(*rejection);
        continue;
      }
      emitted_ = std::get<Emitted>(std::move(outcome));
      if (bench_.pool) compiled_ = bench_.pool->submit(emitted_.source);
      return;
    }
    throw NotTuned(
        fmt::format("no kernel for {} fits {}: {}", operation_->workload(), bench_.target.name, cause));
  }

  OperationPtr operation_;
  const Bench& bench_;
  std::unique_ptr<Strategy> ranking_;
  int attempts_ = 0;
  Emitted emitted_;
  CompilePool::Result compiled_;
};

/// Nothing unless there is a record that may be used. Where that stops the build, `lack` says why.
std::optional<Kernel> from_log(const std::string& workload, const KernelSources& sources, std::string& lack) {
  const Target& target = sources.bench.target;
  const std::vector<Record> winners =
      sources.log != nullptr ? sources.log->winners({workload, target.name}) : std::vector<Record>{};
  if (winners.empty() || (winners.front().context.mode != Mode::Measured && !sources.allow_untuned)) {
    if (!sources.allow_untuned) lack = what_the_log_holds(sources.log, workload, target.name);
    return std::nullopt;
  }
  Outcome<Kernel> kernel = logged_kernel(*sources.log, winners.front(), target);
  if (auto* fitting = std::get_if<Kernel>(&kernel)) return std::move(*fitting);
  lack = "its winner does not fit: " + cause_of(std::get<Rejection>(kernel));
  return std::nullopt;
}

}  // namespace

std::map<std::string, Kernel> choose_kernels(const lowering::Network& network, const KernelSources& sources) {
  std::map<std::string, Kernel> kernels;
  std::map<std::string, Prediction> predictions;
  std::set<std::string> seen;
  std::vector<std::string> missing;
  for (const lowering::Network::Job& job : network.jobs) {
    if (!job.operation || !seen.insert(job.operation->workload()).second) continue;
    const std::string workload = job.operation->workload();
    std::string lack;
    if (std::optional<Kernel> kernel = from_log(workload, sources, lack)) {
      kernels[workload] = std::move(*kernel);
    } else if (sources.allow_untuned) {
      predictions.try_emplace(workload, job.operation, sources.bench);
    } else {
      missing.push_back(fmt::format("{} ({}): {}", job.name, job.operation->label(), lack));
    }
  }
  if (const std::size_t count = missing.size(); count > 0) {
    if (count > kMostNamedLayers)
      missing[kMostNamedLayers - 1] = fmt::format("and {} more", count - kMostNamedLayers + 1);
    missing.resize(std::min(count, kMostNamedLayers));
    throw NotTuned(
        fmt::format("these layers have no measured record for {}:\n  {}\nOn that board, or with --remote, "
                    "run: {}\nOr add --allow-untuned to use predictions.",
                    sources.bench.target.name, fmt::join(missing, "\n  "), sources.tune_command));
  }
  for (auto& [workload, prediction] : predictions) kernels[workload] = prediction.finish();
  return kernels;
}

std::vector<Kernel> generate_kernels(const std::vector<const lowering::Network::Job*>& jobs,
                                     const lowering::Network& network, const Bench& bench) {
  std::vector<Kernel> kernels;
  std::vector<CompilePool::Result> compiled;
  for (const lowering::Network::Job* job : jobs) {
    Outcome<Emitted> outcome = emit_generated(*job, network, bench.target);
    if (const auto* rejection = std::get_if<Rejection>(&outcome))
      throw NotTuned(
          fmt::format("{} does not fit {}: {}", job->name, bench.target.name, cause_of(*rejection)));
    auto& [plan, source] = std::get<Emitted>(outcome);
    if (bench.pool) compiled.push_back(bench.pool->submit(source));
    kernels.push_back({std::move(plan), {std::move(source)}, std::nullopt, bench.toolchain.name()});
  }
  for (std::size_t i = 0; i < compiled.size(); ++i)
    kernels[i].binary = bench.trust(kernels[i].plan, std::move(compiled[i])).binary();
  return kernels;
}

}  // namespace kernfit
