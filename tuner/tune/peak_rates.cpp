#include "tuner/tune/peak_rates.h"

#include <cmath>

#include "core/arithmetic.h"
#include "core/board_identity.h"
#include "kernels/gemm/mma_table.h"
#include "kernels/ir/cost_model.h"

namespace kernfit {
namespace {

constexpr std::int64_t kThreads = 256;
/// Long enough that a launch's own time hardly counts.
constexpr std::int64_t kCycles = 1000000;

struct Probe {
  Plan plan;
  /// Its bytes, or its multiply-adds.
  std::int64_t work = 0;
  double PeakRates::* rate = nullptr;
};

Probe probe_of(const char* kernel, std::int64_t blocks, std::int64_t rounds, std::int64_t work_a_round,
               double PeakRates::* rate) {
  return {{{{"output", BufferRole::Output, DType::F32, {1}}},
           {{kernel, {blocks, 1, 1}, {kThreads, 1, 1}, 0, {"output", "rounds", "zero"}}},
           {{"rounds", DType::I32, real(rounds)}, {"zero", DType::I32}}},
          blocks * kThreads * rounds * work_a_round,
          rate};
}

std::vector<Probe> probes_for(const Target& target) {
  // So much that next to none of it is still in L2 from the run before.
  const std::int64_t bytes = 1024 * std::max<std::int64_t>(8 * target.l2_kib, 8192);
  std::vector probes = {
      probe_of("peak_bandwidth", bytes / (kThreads * 256), 4, 64, &PeakRates::bytes_per_us)};
  probes.back().plan.buffers.push_back({"input", BufferRole::Scratch, DType::F32, {probes.back().work / 4}});
  probes.back().plan.launches.front().arguments.emplace_back("input");
  const auto add = [&](const char* kernel, std::int64_t lanes, std::int64_t work_a_round,
                       double PeakRates::* rate) {
    probes.push_back(probe_of(kernel, 4 * target.sm_count,
                              ceil_div(kCycles * lanes, 4 * kThreads * work_a_round), work_a_round, rate));
  };
  add("peak_fp32", target.fp32_lanes, 256, &PeakRates::fp32_per_us);
  if (target.tensor_lanes > 0) add("peak_tensor", target.tensor_lanes, 2048, &PeakRates::tensor_per_us);
  return probes;
}

/// Takes the probes one after another.
struct Survey : std::enable_shared_from_this<Survey> {
  TrialPipeline* pipeline = nullptr;
  std::function<void(std::optional<PeakRates>)> then;
  std::vector<Probe> probes;
  PeakRates rates;

  void go_on() {
    if (probes.empty()) return then(rates);
    pipeline->build(Emitted{probes.back().plan, amalgamate(kernel_files(), {"kernels/ops/peak_rates.cuh"})},
                    false, std::bind_front(&Survey::time, shared_from_this()));
  }

  void time(const Outcome<VerifiedBinary>& built) {
    const auto* binary = std::get_if<VerifiedBinary>(&built);
    if (binary == nullptr) return then(std::nullopt);
    const auto data = std::make_shared<TaskData>(
        TaskData{binary->plan().launches.front().kernel, *binary, {}, [](std::int64_t) { return 0.0; }});
    pipeline->measure({data, {*binary}, {.repeats = 4, .replays = 3}},
                      std::bind_front(&Survey::note, shared_from_this()));
  }

  void note(const std::vector<TrialResult>& results) {
    const auto* measured = std::get_if<Measurement>(&results.front());
    if (measured == nullptr) return then(std::nullopt);
    rates.*probes.back().rate = real(probes.back().work) / measured->time_us;
    probes.pop_back();
    go_on();
  }
};

}  // namespace

Target PeakRates::applied_to(Target target) const {
  const bool is_known = has_known_rates(target);
  const auto take = [](std::int64_t& nominal, double measured, bool keeps_nominal) {
    nominal = std::max<std::int64_t>({std::llround(measured), keeps_nominal ? nominal : 0, 1});
  };
  take(target.bandwidth_mb_s, bytes_per_us, is_known);
  take(target.clock_mhz, fp32_per_us / real(target.sm_count * target.fp32_lanes), is_known);
  // wgmma is faster than the mma.sync that was timed.
  if (target.tensor_lanes > 0)
    take(target.tensor_lanes, tensor_per_us / real(target.sm_count * target.clock_mhz),
         is_known || gemm::has_mma(gemm::MmaKind::Wgmma, DType::F16, target));
  return target;
}

std::string PeakRates::text() const {
  return fmt::format(
      "reads {:.0f} GB/s, and reaches {:.3g} TFLOP/s in FP32{}", bytes_per_us / 1e3, fp32_per_us / 5e5,
      tensor_per_us > 0 ? fmt::format(" and {:.3g} with mma.sync in f16", tensor_per_us / 5e5) : "");
}

void measure_peak_rates(TrialPipeline& pipeline, std::function<void(std::optional<PeakRates>)> then) {
  const auto survey = std::make_shared<Survey>();
  survey->pipeline = &pipeline;
  survey->then = std::move(then);
  survey->probes = probes_for(pipeline.measurement().target);
  survey->go_on();
}

}  // namespace kernfit
