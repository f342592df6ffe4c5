#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "kernels/ir/lower.h"
#include "kernels/ir/tiling.h"
#include "tuner/deploy/kernels.h"

namespace kernfit {
namespace {

using lowering::Network;
using Kind = Network::Pattern::Kind;

Generated generated_for(const Network::Pattern& pattern, const Target& target) {
  const auto [kind, elements, width, best, largest] = pattern;
  if (kind == Kind::Reduce)
    return {{.header = "kernels/ops/map/reduce.cuh", .type = "kf::Reduce", .constants = {{"kWidth", width}}},
            ceil_div(elements, 256)};
  if (kind == Kind::Compact) {
    const std::int64_t threads = std::min<std::int64_t>(round_up(width, 32), 512);
    return {{.header = "kernels/ops/map/compact.cuh",
             .type = "kf::Compact",
             .constants = {{"kEach", ceil_div(width, threads)}},
             .shared = {{"counts", threads / 8}}},
            ceil_div(elements, width),
            threads};
  }
  if (kind == Kind::TopK) {
    // Room for more than the best lets the selection stop after fewer passes.
    const auto capacity = std::clamp<std::int64_t>(
        static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(best + best / 2))), 1024,
        Network::Pattern::kMostBest);
    return {{.header = "kernels/ops/map/top_k.cuh",
             .type = "kf::TopK",
             .constants =
                 {{"kWidth", width}, {"kBest", best}, {"kLargest", largest ? 1 : 0}, {"kCapacity", capacity}},
             .shared = {{"keys", 8 * capacity}, {"counter", 4, "kCounter"}}},
            elements / width,
            512};
  }
  // Once the GPU is full of threads, more loads in flight can only come from each thread.
  const std::int64_t waves = elements / std::max<std::int64_t>(target.sm_count * target.threads_per_sm, 1);
  const std::int64_t each = std::clamp<std::int64_t>(waves, 1, 4);
  return {{.header = "kernels/ops/map/map.cuh", .type = "kf::Map", .constants = {{"kEach", each}}},
          ceil_div(elements, 256 * each)};
}

}  // namespace

double estimated_us(const Network::Job& job, const Network& network, const Target& target) {
  // The shortest kernels of a model take this long on an H200, and a copy reaches this share of the peak.
  constexpr double kLaunchUs = 1.3;
  constexpr double kShareOfPeak = 0.8;
  const auto [constants, others] = network.bytes_moved(job);
  return kLaunchUs +
         real(constants + others) / (kShareOfPeak * real(std::max<std::int64_t>(target.bandwidth_mb_s, 1)));
}

Outcome<Emitted> emit_generated(const Network::Job& job, const Network& network, const Target& target) {
  std::vector<Buffer> buffers;
  for (std::size_t i = 0; i < job.buffers.size(); ++i) {
    const std::string name = i == 0 ? "output" : lowering::input_name(i - 1);
    const Network::Storage& storage = network.storages[job.buffers.at(name).storage];
    buffers.push_back(
        {name, i == 0 ? BufferRole::Output : BufferRole::Input, storage.dtype, {storage.elements}});
  }
  const Generated generated =
      job.mapping ? tiled_map(*job.mapping, target) : generated_for(job.pattern, target);
  Program program{.stages = {Stage{.name = "map"}}, .plan = {buffers}};
  program.stages.front().add_loop(
      {.name = "block", .extent = generated.blocks, .run_time = generated.run_time_blocks});
  program.stages.front().add_loop({.name = "thread", .extent = generated.threads});
  program.stages.front().add_loop({.name = "formula", .parallel = false});
  const Schedule schedule{{step::Bind{"block", LaunchAxis::BlockX}, step::Bind{"thread", LaunchAxis::ThreadX},
                           step::Call{"map", {"formula"}}}};
  const auto fit = [&](const Stage& stage) {
    Routine routine = generated.routine;
    routine.add({{"kInputs", std::ssize(buffers) - 1}, {"kThreads", generated.threads}});
    if (!job.mapping) routine.sizes = {{"elements", job.pattern.elements}};
    for (std::size_t i = 0; i < network.ranges.size(); ++i)
      routine.sizes.push_back({fmt::format("size{}", i), Extent::of_size(i)});
    routine.members += job.formula;
    routine.coordinates = {axis_of(stage, {"block"}), axis_of(stage, {"thread"})};
    for (const Buffer& buffer : buffers) routine.buffers.emplace_back(buffer.name);
    return routine;
  };
  return emit_program(lower(std::move(program), schedule, fit), target);
}

}  // namespace kernfit
