#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "measure/rpc/gpu_turn.h"
#include "runtime/session.h"
#include "tuner/deploy/assemble.h"
#include "tuner/deploy/runners_up.h"
#include "tuner/tune/kernel_check.h"

namespace kernfit {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kSampleUs = 2000;
/// A challenger must win all rounds but one, which by chance it does once in fifty, and each by this much.
constexpr int kRounds = 9;
constexpr double kLeastGain = 0.0005;
/// Of the time. No more runners-up are compiled after the first share, and the last is for checking those
/// that have won.
constexpr double kCompilingShare = 0.3;
constexpr double kCheckingShare = 0.15;

struct Combination {
  /// By workload, an index into its kernels. A task that is absent has its first.
  std::map<std::string, std::size_t> kernels;
  bool branches = true;
  HintPolicy hints;
};

/// A model with every finalist of every layer loaded, of which a CUDA graph runs one for each layer.
class Testbed {
 public:
  struct Graph {
    std::vector<Call> calls;
    std::unique_ptr<CallGraph> recorded;
  };

  Testbed(Built built, Device& device)
      : device_(device),
        accesses_(std::move(built.accesses)),
        hinted_(std::move(built.hinted)),
        l2_bytes_(built.l2_bytes),
        choices_(std::move(built.choices)),
        session_(std::move(built.bundle), device) {
    session_.run_host(mapped(session_.bundle().inputs, random_tensor));
    const double once_us = record({}).recorded->time_us(1);
    runs_ = static_cast<std::int64_t>(std::ceil(kSampleUs / std::max(once_us, 10.0)));
  }

  [[nodiscard]] Graph record(Combination combination) const {
    const Bundle& bundle = session_.bundle();
    Graph graph;
    std::vector<std::vector<Access>> accesses;
    std::vector<HintedStep> hinted;
    for (std::size_t step = 0; step < bundle.steps.size(); ++step) {
      const std::size_t layer = bundle.steps[step].layer;
      if (choices_[layer] != combination.kernels[bundle.layers[layer].workload]) continue;
      graph.calls.push_back(session_.calls()[step]);
      accesses.push_back(accesses_[step]);
      hinted.push_back(hinted_[step]);
    }
    // The bundle's own hints are for all the finalists in a row.
    for (const auto& [step, argument, word] : hints_of(hinted, l2_bytes_, combination.hints))
      std::memcpy(graph.calls[step].arguments[argument].data(), &word, sizeof word);
    graph.recorded = device_.record(graph.calls, dependencies_of(accesses, combination.branches));
    return graph;
  }

  [[nodiscard]] bool differ(const HintPolicy& one, const HintPolicy& other) const {
    return hints_of(hinted_, l2_bytes_, one) != hints_of(hinted_, l2_bytes_, other);
  }

  /// In turns, so that a drifting clock favours neither.
  [[nodiscard]] bool beats(const Graph& challenger, const Graph& incumbent) const {
    int losses = 0;
    for (int round = 0; round < kRounds && losses <= 1; ++round) {
      const auto [challenger_us, incumbent_us] = time_both(challenger, incumbent, round);
      if (challenger_us >= incumbent_us * (1 - kLeastGain)) ++losses;
    }
    return losses <= 1;
  }

  [[nodiscard]] std::pair<double, double> medians_us(const Graph& one, const Graph& other) const {
    std::array<double, kRounds> ones{};
    std::array<double, kRounds> others{};
    for (int round = 0; round < kRounds; ++round)
      std::tie(ones.at(round), others.at(round)) = time_both(one, other, round);
    std::ranges::sort(ones);
    std::ranges::sort(others);
    return {ones[kRounds / 2], others[kRounds / 2]};
  }

 private:
  [[nodiscard]] std::pair<double, double> time_both(const Graph& one, const Graph& other, int round) const {
    const bool in_order = round % 2 == 0;
    const double first = (in_order ? one : other).recorded->time_us(runs_);
    const double second = (in_order ? other : one).recorded->time_us(runs_);
    return in_order ? std::pair(first, second) : std::pair(second, first);
  }

  Device& device_;
  std::vector<std::vector<Access>> accesses_;
  std::vector<HintedStep> hinted_;
  std::int64_t l2_bytes_;
  std::vector<std::size_t> choices_;
  Session session_;
  std::int64_t runs_ = 1;
};

std::vector<std::string> costliest_first(const lowering::Network& network, const KernelChoices& finalists) {
  std::map<std::string, double> total_us;
  for (const lowering::Network::Job& job : network.jobs) {
    if (job.operation)
      total_us[job.operation->workload()] += finalists.at(job.operation->workload()).front().time_us;
  }
  auto workloads = mapped(total_us, [](const auto& entry) { return entry.first; });
  std::ranges::stable_sort(workloads, std::greater(),
                           [&](const std::string& name) { return total_us[name]; });
  return workloads;
}

Combination fastest_combination(const Testbed& testbed, const std::vector<std::string>& workloads,
                                const KernelChoices& finalists, Clock::time_point deadline,
                                Refinement& outcome) {
  Combination best;
  Testbed::Graph incumbent = testbed.record(best);
  const auto challenge = [&](const Combination& combination) {
    Testbed::Graph challenger = testbed.record(combination);
    if (!testbed.beats(challenger, incumbent)) return;
    best = combination;
    std::swap(incumbent, challenger);
  };
  // Parallel branches fill idle SMs, but programmatic dependent launch serves only one predecessor of a
  // kernel.
  challenge({.branches = false});
  const auto challenge_hints = [&](const HintPolicy& hints) {
    if (testbed.differ(hints, best.hints)) challenge({.branches = best.branches, .hints = hints});
  };
  for (const std::size_t distance : {0UL, 1UL, 4UL}) challenge_hints({distance});
  challenge_hints({best.hints.prefetch_distance, false});
  // Every task's first runner-up comes before any task's second.
  std::vector<std::pair<std::size_t, std::string>> order;
  for (const std::string& workload : workloads) {
    for (std::size_t choice = 1; choice < finalists.at(workload).size(); ++choice)
      order.emplace_back(choice, workload);
  }
  std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first; });
  outcome.finalists = std::ssize(order);
  for (const auto& [choice, workload] : order) {
    if (Clock::now() > deadline) break;
    ++outcome.tried;
    Combination next = best;
    next.kernels[workload] = choice;
    challenge(next);
  }
  return best;
}

}  // namespace

Built assemble_refined(lowering::Network network, const KernelSources& sources, Device& device,
                       Seconds time) {
  const auto started = Clock::now();
  const auto deadline = [&](double share) {
    return started + std::chrono::duration_cast<Clock::duration>(share * time);
  };
  const Operations operations = operations_of(network);
  KernelChoices finalists = choose_kernels(network, sources);
  add_runners_up(operations, sources, deadline(kCompilingShare), finalists);
  Built all = assemble(network, sources, finalists);
  const DeviceReport report = device.report();
  require_suited(all.bundle, report);
  // A tuner on the same GPU would disturb these times, and be disturbed by them.
  std::optional<Descriptor> turn = take_turn(report.uuid, time, {});
  Refinement outcome;
  std::optional<Testbed> testbed(std::in_place, std::move(all), device);
  Combination best = fastest_combination(*testbed, costliest_first(network, finalists), finalists,
                                         deadline(1 - kCheckingShare), outcome);
  turn.reset();
  std::erase_if(best.kernels, [&](const auto& change) {
    const auto& [workload, choice] = change;
    const Kernel& kernel = finalists.at(workload)[choice];
    const Operation& operation = *operations.at(workload);
    const Outcome<VerifiedBinary> verified =
        verify_binary(kernel.plan, kernel.binary, sources.measurement.target);
    const std::string failure =
        check_on_board(operation, std::get<VerifiedBinary>(verified), sources.measurement);
    if (failure.empty()) return false;
    sources.notify(fmt::format("{} keeps its winner, since {} failed its check: {}", operation.label(),
                               to_string(kernel.config), failure));
    return true;
  });
  turn = take_turn(report.uuid, time, {});
  // Timed afresh, since the winning times are biased low.
  std::tie(outcome.before_us, outcome.after_us) =
      testbed->medians_us(testbed->record({}), testbed->record(best));
  testbed.reset();
  turn.reset();
  if (outcome.after_us >= outcome.before_us) {
    outcome.after_us = outcome.before_us;
    best = {};
  }

  for (auto& [workload, kernels] : finalists) {
    const std::size_t choice = best.kernels[workload];
    if (choice > 0) outcome.changes.emplace_back(workload, kernels[choice].config);
    kernels = {Kernel(kernels[choice])};
  }
  Built built = assemble(std::move(network), sources, std::move(finalists), best.hints);
  outcome.branches = best.branches;
  outcome.hints = best.hints;
  for (std::size_t step = 0; auto& after : dependencies_of(built.accesses, best.branches))
    built.bundle.steps[step++].after = std::move(after);
  built.refinement = std::move(outcome);
  return built;
}

}  // namespace kernfit
