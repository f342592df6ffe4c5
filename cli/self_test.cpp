#include "cli/self_test.h"

#include <algorithm>
#include <ranges>

#include "core/text.h"
#include "kernels/verify/launch_limits.h"
#include "kernels/verify/verify.h"
#include "measure/boards/measurement_batch.h"
#include "runtime/run/printing.h"
#include "search/strategy.h"
#include "tuner/tune/kernel_check.h"
#include "tuner/tune/peak_rates.h"

namespace kernfit {
namespace {

using Status = Diagnosis::Status;

constexpr const char* kRemedy = "this is a fault of kernfit; please send us this report";

/// Between them they have every family on every board.
constexpr std::array kLayers = {
    "conv2d:c=40,h=19,k=72,r=3,pad=1,dtype=f32,epilogue=bias+relu",
    "conv2d:c=40,h=19,k=72,r=3,pad=1,dtype=f16,epilogue=bias+add+silu",
    "conv2d:c=40,h=19,k=72,r=3,pad=1,dtype=f16,accumulate=f16",
    "conv2d:c=3,h=38,k=24,r=7,stride=2,pad=3,dtype=f16,epilogue=bias+relu",
    "conv2d:c=40,h=19,k=40,r=3,pad=1,groups=40,dtype=f16,accumulate=f16",
    "conv_transpose:c=24,h=9,k=24,r=4,stride=2,pad=1,dtype=f16",
    "matmul:m=37,n=72,k=520,dtype=bf16,epilogue=bias+gelu",
    "matmul:m=37,n=72,k=520,dtype=tf32",
    "attention:h=3,s=150,d=40,mask=padding,dtype=f16",
    "softmax:m=37,n=300",
    "layer_norm:m=37,n=296,dtype=f16",
    "pool2d:mode=max,c=40,h=19,r=3,stride=2,pad=1,dtype=f16",
    "chain:conv2d:c=24,h=19,k=72,dtype=f16,then=conv2d:c=72,h=19,k=72,r=3,pad=1,groups=72,dtype=f16",
    "chain:conv2d:c=24,h=19,k=64,dtype=f16,then=conv2d:c=64,h=19,k=24,dtype=f16",
    "chain:pool2d:mode=avg,c=48,h=7,r=7,then=conv2d:c=48,h=1,k=6,then=conv2d:c=6,h=1,k=48",
    "nms:boxes=700"};

/// Runs the family's first kernel that the verifier passes. Gives what went wrong, or else an empty text.
std::string try_family(const Operation& operation, const Space& space,
                       const MeasurementContext& measurement) {
  constexpr int kMostAttempts = 16;
  const std::unique_ptr<Strategy> ranking = make_strategy(StrategyKind::Bayes, {space}, 0);
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const std::optional<Config> config = ranking->propose();
    if (!config) break;
    ranking->skip(*config);
    const Outcome<Emitted> outcome = operation.emit(*config, measurement.target);
    const auto* emitted = std::get_if<Emitted>(&outcome);
    if (emitted == nullptr) continue;
    const Outcome<VerifiedBinary> built =
        measurement.verify(emitted->plan, measurement.pool->submit(emitted->source));
    const auto* rejection = std::get_if<Rejection>(&built);
    if (rejection != nullptr && rejection->verdict() == Verdict::ResourceOverflow) continue;
    const std::string failure = rejection != nullptr
                                    ? failure_in(*rejection)
                                    : check_on_board(operation, std::get<VerifiedBinary>(built), measurement);
    return failure.empty() ? ""
                           : fmt::format("{} with {}: {}", operation.workload(), to_string(*config), failure);
  }
  return "no kernel fits " + operation.workload();
}

/// It writes a zero, but has the registers for `values` more.
std::string probe_source(int values) {
  return fmt::format(R"(extern "C" __global__ void probe(float* output, int rounds) {{
  float held[{0}];
#pragma unroll
  for (int i = 0; i < {0}; ++i) held[i] = rounds > 0 ? output[i + threadIdx.x] : 0.0f;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {{
#pragma unroll
    for (int i = 0; i < {0}; ++i) held[i] = held[i] * held[(i + 1) % {0}] + 1.0f;
  }}
#pragma unroll
  for (int i = 1; i < {0}; ++i) held[0] += held[i];
  *output = held[0];
}}
)",
                     values);
}

struct Limit {
  const char* name;
  const char* unit;
  int held_values;
  std::int64_t& (*size)(Launch&);
};

constexpr std::array<Limit, 5> kLimits = {{
    {"block size", "threads", 1, [](Launch& launch) -> std::int64_t& { return launch.block[0]; }},
    {"registers", "threads of a large kernel", 130,
     [](Launch& launch) -> std::int64_t& { return launch.block[0]; }},
    {"block depth", "threads in z", 1, [](Launch& launch) -> std::int64_t& { return launch.block[2]; }},
    {"grid height", "blocks in y", 1, [](Launch& launch) -> std::int64_t& { return launch.grid[1]; }},
    {"shared memory", "bytes", 1, [](Launch& launch) -> std::int64_t& { return launch.dynamic_shared; }},
}};

/// So that the verifier lets a launch beyond the real limits reach the board.
Target with_room(Target target) {
  for (std::int64_t* limit : {&target.threads_per_block, &target.threads_per_sm, &target.block_dim_z,
                              &target.grid_dim_yz, &target.registers_per_block, &target.registers_per_sm,
                              &target.shared_per_block, &target.shared_per_sm})
    *limit *= 2;
  return target;
}

Diagnosis try_limit(const Limit& limit, const MeasurementContext& measurement) {
  const auto plan_of = [&](std::int64_t size) {
    Plan plan{{{"output", BufferRole::Output, DType::F32, {1}}},
              {{.kernel = "probe", .arguments = {"output", "rounds"}}},
              {{"rounds", DType::I32}}};
    limit.size(plan.launches.front()) = size;
    return plan;
  };
  const VerifiedBinary least =
      measurement.trust(plan_of(1), measurement.pool->submit(probe_source(limit.held_values)));
  const std::int64_t most = *std::ranges::partition_point(std::views::iota(1, 1 << 20), [&](int size) {
    return check_launch(plan_of(size).launches.front(), least.binary().kernels.at(0), measurement.target)
        .empty();
  }) - 1;
  const TaskData data{
      fmt::format("the probe of {}", limit.name), least, {}, [](std::int64_t) { return 0.0; }};
  const auto failure_at = [&](std::int64_t size) {
    const auto launch =
        std::get<VerifiedBinary>(verify_binary(plan_of(size), least.binary(), with_room(measurement.target)));
    return failure_in(measure(*measurement.boards, data, launch, {.repeats = 1, .replays = 1}, Seconds(10)));
  };
  const std::string allowed = fmt::format("the verifier allows {} {}", most, limit.unit);
  if (const std::string failure = failure_at(most); !failure.empty())
    return {limit.name, Status::Failed, fmt::format("{}, but they give {}", allowed, failure), kRemedy};
  if (failure_at(most + 1).empty())
    return {limit.name, Status::Failed, allowed + ", but the board runs more", kRemedy};
  return {limit.name, Status::Ok, allowed + ", and so does the board"};
}

}  // namespace

Diagnosis test_rates(TrialPipeline& pipeline) {
  std::optional<Diagnosis> result;
  measure_peak_rates(pipeline, [&](const std::optional<PeakRates>& rates) {
    result = rates ? Diagnosis{"peak rates", Status::Ok, rates->text()}
                   : Diagnosis{"peak rates", Status::Failed, "a kernel that measures them failed", kRemedy};
  });
  while (!result) pipeline.poll();
  return *result;
}

std::vector<Diagnosis> test_limits(const MeasurementContext& measurement) {
  return mapped(kLimits, [&](const Limit& limit) { return try_limit(limit, measurement); });
}

std::vector<Diagnosis> test_families(const MeasurementContext& measurement) {
  std::map<std::string, std::pair<std::int64_t, std::string>> families;
  for (const char* workload : kLayers) {
    const OperationPtr operation = parse_workload(workload);
    for (const Space& space : operation->spaces(measurement.target)) {
      auto& [count, failure] = families[space.family];
      ++count;
      if (failure.empty()) failure = try_family(*operation, space, measurement);
    }
  }
  return mapped(families, [](const auto& family) {
    const auto& [count, failure] = family.second;
    return failure.empty() ? Diagnosis{family.first, Status::Ok, "right on " + cli::counted(count, "layer")}
                           : Diagnosis{family.first, Status::Failed, failure, kRemedy};
  });
}

}  // namespace kernfit
