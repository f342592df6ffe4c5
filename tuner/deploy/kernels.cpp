#include "tuner/deploy/kernels.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "kernels/verify/verify.h"
#include "measure/compile/cubin.h"
#include "tuner/deploy/prediction.h"

namespace kernfit {
namespace {

constexpr std::size_t kMostNamedLayers = 20;

/// Why the log has nothing to deploy for a workload.
std::string what_the_log_holds(const TuningLog* log, const std::string& workload, const std::string& target) {
  if (log == nullptr) return "there is no log";
  std::map<std::string_view, int> failures;
  std::set<std::string> others;
  log->for_each_trial({workload}, [&](const Record& record) {
    if (record.verdict() == Verdict::Valid) {
      others.insert(
          fmt::format("{} for {}", to_string(record.context.mode), printable(record.context.target)) +
          (record.context.mode == Mode::Measured && record.context.target == target
               ? " on " + printable(tuned_on(record.context))
               : ""));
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

Kernel predicted_kernel(const std::string& workload, Outcome<PredictedKernel> outcome,
                        const MeasurementContext& measurement) {
  if (auto* kernel = std::get_if<PredictedKernel>(&outcome))
    return {std::move(kernel->plan),
            std::move(kernel->binary),
            std::nullopt,
            measurement.toolchain.name(),
            kernel->config,
            kernel->time_us};
  throw NotTuned(fmt::format("no kernel for {} fits {}: {}", workload, measurement.target.name,
                             cause_of(std::get<Rejection>(outcome))));
}

/// All that emit_generated reads of a job, so that jobs with equal keys can share one kernel.
std::string generated_key(const lowering::Network::Job& job, const lowering::Network& network) {
  const auto [kind, elements, width, best, largest] = job.pattern;
  std::string key =
      fmt::format("{} {} {} {} {}\n{}", static_cast<int>(kind), elements, width, best, largest, job.formula);
  if (job.mapping)
    key += fmt::format("{} {} {} {}", fmt::join(job.mapping->shape, ","), job.mapping->pitch,
                       job.mapping->elements.value_or(0).text(), job.mapping->code->cuda());
  for (const auto& [name, place] : job.buffers) {
    const lowering::Network::Storage& storage = network.storages[place.storage];
    key += fmt::format("\n{} {} {}", name, to_string(storage.dtype), storage.elements);
  }
  return key;
}

/// The log's winner, if the build may use it. Otherwise `lack` says why not, for the error message.
std::optional<Kernel> from_log(const std::string& workload, const ChosenWinners& winners,
                               const KernelSources& sources, std::string& lack) {
  const Target& target = sources.measurement.target;
  const auto winner = winners.by_workload.find(workload);
  if (winner == winners.by_workload.end() ||
      (winner->second.context.mode != Mode::Measured && !sources.allow_untuned)) {
    if (!sources.allow_untuned) lack = what_the_log_holds(sources.log, workload, target.name);
    return std::nullopt;
  }
  Outcome<Kernel> kernel = logged_kernel(*sources.log, winner->second, target);
  if (auto* fitting = std::get_if<Kernel>(&kernel)) return std::move(*fitting);
  lack = "its winner does not fit: " + cause_of(std::get<Rejection>(kernel));
  return std::nullopt;
}

}  // namespace

std::string cause_of(const Rejection& rejection) {
  return fmt::format("{}: {}", to_string(rejection.verdict()), rejection.findings.front().message);
}

std::set<std::string> workloads_of(const lowering::Network& network) {
  std::set<std::string> workloads;
  for (const lowering::Network::Job& job : network.jobs) {
    if (job.operation) workloads.insert(job.operation->workload());
  }
  return workloads;
}

ChosenWinners winners_for(const std::set<std::string>& workloads, const KernelSources& sources) {
  if (sources.log == nullptr) return {};
  const MeasurementContext& here = sources.measurement;
  return choose_winners(*sources.log, workloads,
                        {here.target, here.mode == Mode::Measured ? here.device : "", sources.tuned_on});
}

KernelChoices choose_kernels(const lowering::Network& network, const KernelSources& sources) {
  const ChosenWinners winners = winners_for(workloads_of(network), sources);
  if (!winners.notice.empty()) sources.notify(winners.notice);
  KernelChoices kernels;
  std::optional<TransferModel> transfer;
  std::map<std::string, Prediction> predictions;
  std::set<std::string> seen;
  std::vector<std::string> missing;
  for (const lowering::Network::Job& job : network.jobs) {
    if (!job.operation || !seen.insert(job.operation->workload()).second) continue;
    const std::string workload = job.operation->workload();
    std::string lack;
    if (std::optional<Kernel> kernel = from_log(workload, winners, sources, lack)) {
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
  for (auto& [workload, prediction] : predictions)
    kernels[workload].push_back(predicted_kernel(workload, prediction.finish(), sources.measurement));
  add_ranged_kernels(network, sources, kernels);
  return kernels;
}

std::vector<std::shared_ptr<const Kernel>> generate_kernels(
    const std::vector<const lowering::Network::Job*>& jobs, const lowering::Network& network,
    const MeasurementContext& measurement) {
  std::vector<std::shared_ptr<const Kernel>> kernels;
  std::map<std::string, std::shared_ptr<Kernel>> distinct;
  std::vector<std::pair<Kernel*, CompilePool::Result>> compiling;
  for (const lowering::Network::Job* job : jobs) {
    std::shared_ptr<Kernel>& kernel = distinct[generated_key(*job, network)];
    if (!kernel) {
      const Outcome<Emitted> outcome = emit_generated(*job, network, measurement.target);
      if (const auto* rejection = std::get_if<Rejection>(&outcome))
        throw NotTuned(
            fmt::format("{} does not fit {}: {}", job->name, measurement.target.name, cause_of(*rejection)));
      const auto& [plan, source] = std::get<Emitted>(outcome);
      kernel = std::make_shared<Kernel>(Kernel{plan, {source}, std::nullopt, measurement.toolchain.name()});
      if (measurement.pool) compiling.emplace_back(kernel.get(), measurement.pool->submit(source));
    }
    kernels.push_back(kernel);
  }
  for (auto& [kernel, compiled] : compiling)
    kernel->binary = measurement.trust(kernel->plan, std::move(compiled)).binary();
  return kernels;
}

}  // namespace kernfit
