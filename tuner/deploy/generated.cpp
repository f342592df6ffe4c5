#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ir/lower.h"
#include "kernels/ir/tiling.h"
#include "tuner/deploy/kernels.h"

namespace kernfit {

Outcome<Emitted> emit_generated(const lowering::Network::Job& job, const lowering::Network& network,
                                const Target& target) {
  constexpr std::int64_t kThreads = 256;
  constexpr std::int64_t kMostElementsAThread = 4;
  std::vector<Buffer> buffers;
  for (std::size_t i = 0; i < job.buffers.size(); ++i) {
    const std::string name = i == 0 ? "output" : lowering::input_name(i - 1);
    const lowering::Network::Storage& storage = network.storages[job.buffers.at(name).storage];
    buffers.push_back(
        {name, i == 0 ? BufferRole::Output : BufferRole::Input, storage.dtype, {storage.elements}});
  }
  // Once the GPU is full of threads, more loads in flight can only come from each thread.
  const std::int64_t elements = buffers.front().elements();
  const std::int64_t waves = elements / std::max<std::int64_t>(target.sm_count * target.threads_per_sm, 1);
  const std::int64_t each = std::clamp<std::int64_t>(waves, 1, kMostElementsAThread);
  Program program{.stages = {Stage{.name = "map"}}, .plan = {buffers}};
  program.stages.front().add_loop({.name = "block", .extent = ceil_div(elements, kThreads * each)});
  program.stages.front().add_loop({.name = "thread", .extent = kThreads});
  program.stages.front().add_loop({.name = "formula", .parallel = false});
  const Schedule schedule{{step::Bind{"block", LaunchAxis::BlockX}, step::Bind{"thread", LaunchAxis::ThreadX},
                           step::Call{"map", {"formula"}}}};
  const auto fit = [&](const Stage& stage) {
    Routine routine{.header = "kernels/ops/map/map.cuh",
                    .type = "kf::Map",
                    .constants = {{"kInputs", std::ssize(buffers) - 1},
                                  {"kElements", elements},
                                  {"kThreads", kThreads},
                                  {"kEach", each}},
                    .members = job.formula,
                    .coordinates = {axis_of(stage, {"block"}), axis_of(stage, {"thread"})}};
    for (const Buffer& buffer : buffers) routine.buffers.emplace_back(buffer.name);
    return routine;
  };
  return emit_program(lower(std::move(program), schedule, fit), target);
}

}  // namespace kernfit
