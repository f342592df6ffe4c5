#include "tuner/deploy/generated.h"

#include "kernels/ir/lower.h"
#include "kernels/ir/tiling.h"

namespace kernfit {

Outcome<Emitted> emit_generated(const lowering::Network::Job& job, const lowering::Network& network,
                                const Target& target) {
  constexpr std::int64_t kThreads = 256;
  std::vector<Buffer> buffers;
  for (std::size_t i = 0; i < job.buffers.size(); ++i) {
    const std::string name = i == 0 ? "output" : lowering::input_name(i - 1);
    const lowering::Network::Storage& storage = network.storages[job.buffers.at(name).storage];
    buffers.push_back(
        {name, i == 0 ? BufferRole::Output : BufferRole::Input, storage.dtype, {storage.elements}});
  }
  Program program{.stages = {Stage{.name = "map"}}, .plan = {buffers}};
  program.stages.front().add_loop({.name = "element", .extent = buffers.front().elements()});
  program.stages.front().add_loop({.name = "formula", .parallel = false});
  const Schedule schedule{{step::Split{"element", kThreads, "block", "thread"},
                           step::Bind{"block", LaunchAxis::BlockX}, step::Bind{"thread", LaunchAxis::ThreadX},
                           step::Call{"map", {"formula"}}}};
  const auto fit = [&](const Stage& stage) {
    const auto [element] = levels_of(stage, {"element"}, kAnywhereOutside);
    Routine routine{.header = "kernels/device/map.cuh",
                    .type = "kf::Map",
                    .constants = {{"kInputs", std::ssize(buffers) - 1}},
                    .members = job.formula,
                    .coordinates = {element.id}};
    for (const Buffer& buffer : buffers) routine.buffers.emplace_back(buffer.name);
    return routine;
  };
  return emit_program(lower(std::move(program), schedule, fit), target);
}

}  // namespace kernfit
