#include "tuner/deploy/kernels.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "kernels/verify/verify.h"
#include "measure/compile/cubin.h"
#include "tuner/deploy/estimates.h"
#include "tuner/deploy/generated.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostFinalists = 8;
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
  Kernel kernel{std::move(stored.plan), {std::move(stored.source), std::move(stored.cubin), contents.kernels},
                std::nullopt,           record.context.toolchain,
                record.config,          record.time_us().value_or(0)};
  if (record.context.mode == Mode::Measured) kernel.measured = record.context;
  Outcome<VerifiedBinary> verified = verify_binary(kernel.plan, kernel.binary, target);
  if (auto* rejection = std::get_if<Rejection>(&verified)) return std::move(*rejection);
  return kernel;
}

/// Goes down the cost model's ranking until a candidate passes both stages of the verifier.
class Prediction {
 public:
  Prediction(const Operation& operation, const MeasurementContext& measurement, TransferModel& transfer)
      : operation_(operation),
        measurement_(measurement),
        estimates_(operation, measurement.target, transfer) {
    start_next();
  }

  Kernel finish() {
    for (; compiled_.valid(); start_next()) {
      Outcome<Binary> binary = compiled_.get();
      if (binary.index() == 0 &&
          verify_binary(emitted_.plan, std::get<Binary>(binary), measurement_.target).index() == 0) {
        return {emitted_.plan, std::get<Binary>(std::move(binary)), std::nullopt,
                measurement_.toolchain.name()};
      }
    }
    return {emitted_.plan, {emitted_.source}};
  }

 private:
  void start_next() {
    Outcome<Candidate> next = estimates_.next();
    if (const auto* rejection = std::get_if<Rejection>(&next)) {
      throw NotTuned(fmt::format("no kernel for {} fits {}: {}", operation_.workload(),
                                 measurement_.target.name, cause_of(*rejection)));
    }
    emitted_ = std::get<Emitted>(std::move(std::get<Candidate>(next).emitted));
    if (measurement_.pool) compiled_ = measurement_.pool->submit(emitted_.source);
  }

  const Operation& operation_;
  const MeasurementContext& measurement_;
  Estimates estimates_;
  Emitted emitted_;
  CompilePool::Result compiled_;
};

/// Nothing unless there is a record that may be used. Where that stops the build, `lack` says why.
std::optional<Kernel> from_log(const std::string& workload, const KernelSources& sources, std::string& lack) {
  const Target& target = sources.measurement.target;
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

KernelChoices choose_kernels(const lowering::Network& network, const KernelSources& sources) {
  KernelChoices kernels;
  std::optional<TransferModel> transfer;
  std::map<std::string, Prediction> predictions;
  std::set<std::string> seen;
  std::vector<std::string> missing;
  for (const lowering::Network::Job& job : network.jobs) {
    if (!job.operation || !seen.insert(job.operation->workload()).second) continue;
    const std::string workload = job.operation->workload();
    std::string lack;
    if (std::optional<Kernel> kernel = from_log(workload, sources, lack)) {
      kernels[workload].push_back(std::move(*kernel));
    } else if (sources.allow_untuned) {
      if (!transfer)
        sources.log != nullptr ? transfer.emplace(*sources.log, sources.measurement.target)
                               : transfer.emplace();
      predictions.try_emplace(workload, *job.operation, sources.measurement, *transfer);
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
                    sources.measurement.target.name, fmt::join(missing, "\n  "), sources.tune_command));
  }
  for (auto& [workload, prediction] : predictions) kernels[workload].push_back(prediction.finish());
  return kernels;
}

void add_finalists(const lowering::Network& network, const KernelSources& sources, KernelChoices& choices) {
  const MeasurementContext& measurement = sources.measurement;
  std::map<std::string, OperationPtr> operations;
  for (const lowering::Network::Job& job : network.jobs) {
    if (job.operation) operations[job.operation->workload()] = job.operation;
  }
  std::vector<std::tuple<Record, Plan, CompilePool::Result>> compiling;
  for (const auto& [workload, operation] : operations) {
    const Kernel& winner = choices.at(workload).front();
    if (!winner.measured || winner.toolchain != measurement.toolchain.name()) continue;
    std::vector<Record> records = sources.log->trials(*winner.measured);
    std::erase_if(records,
                  [&](const Record& record) { return !record.confirmed || record.config == winner.config; });
    std::ranges::sort(records, {}, &Record::time_us);
    const std::vector<Space> spaces = operation->spaces(measurement.target);
    for (std::size_t count = 1; Record & record : records) {
      const auto has_it = [&](const Space& space) { return space.values_of(record.config).has_value(); };
      if (count == kMostFinalists || std::ranges::none_of(spaces, has_it)) continue;
      Candidate today = make_candidate(*operation, record.config, measurement.target);
      auto* emitted = std::get_if<Emitted>(&today.emitted);
      if (emitted == nullptr || today.source_hash != record.source_hash) continue;
      compiling.emplace_back(std::move(record), std::move(emitted->plan),
                             measurement.pool->submit(emitted->source));
      ++count;
    }
  }
  for (auto& [record, plan, compiled] : compiling) {
    Outcome<Binary> binary = compiled.get();
    if (binary.index() != 0 || verify_binary(plan, std::get<Binary>(binary), measurement.target).index() != 0)
      continue;
    choices[record.context.workload].push_back({std::move(plan), std::get<Binary>(std::move(binary)),
                                                record.context, record.context.toolchain, record.config,
                                                record.time_us().value_or(0)});
  }
}

std::vector<Kernel> generate_kernels(const std::vector<const lowering::Network::Job*>& jobs,
                                     const lowering::Network& network,
                                     const MeasurementContext& measurement) {
  std::vector<Kernel> kernels;
  std::vector<CompilePool::Result> compiled;
  for (const lowering::Network::Job* job : jobs) {
    Outcome<Emitted> outcome = emit_generated(*job, network, measurement.target);
    if (const auto* rejection = std::get_if<Rejection>(&outcome))
      throw NotTuned(
          fmt::format("{} does not fit {}: {}", job->name, measurement.target.name, cause_of(*rejection)));
    auto& [plan, source] = std::get<Emitted>(outcome);
    if (measurement.pool) compiled.push_back(measurement.pool->submit(source));
    kernels.push_back({std::move(plan), {std::move(source)}, std::nullopt, measurement.toolchain.name()});
  }
  for (std::size_t i = 0; i < compiled.size(); ++i)
    kernels[i].binary = measurement.trust(kernels[i].plan, std::move(compiled[i])).binary();
  return kernels;
}

}  // namespace kernfit
