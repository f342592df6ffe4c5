#include <algorithm>

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ir/lower.h"

namespace kernfit {
namespace {

/// Loop names are unique across stages, so a step's first loop selects its stage. Steps without one stay
/// there.
class StepApplier {
 public:
  explicit StepApplier(Program& program)
      : program_(program), stage_(&*std::ranges::find(program.stages, false, &Stage::optional)) {}

  void apply(const Step& step, int line) {
    line_ = line;
    std::visit(*this, step);
  }

  void operator()(const step::Split& split) {
    select_stage(split.loop);
    const LoopId whole = free_loop(split.loop);
    const std::int64_t extent = loop(whole).extent;
    const bool parallel = loop(whole).parallel;
    const LoopId outer = add(split.outer, ceil_div(extent, split.factor), parallel);
    const LoopId inner = add(split.inner, split.factor, parallel);
    loop(whole).split_into = {outer, inner};
    if (loop(whole).run_time) loop(outer).run_time = ceil_div(loop(whole).size(), split.factor);
    const auto place = std::ranges::find(stage_->order, whole);
    *place = inner;
    stage_->order.insert(place, outer);
  }

  void operator()(const step::Fuse& fuse) {
    select_stage(fuse.loops.front());
    const LoopId fused = add(fuse.fused, 1, false);
    for (const std::string& name : fuse.loops) {
      const LoopId part = free_loop(name);
      loop(part).fused_into = fused;
      loop(fused).fused_from.push_back(part);
      if (loop(part).run_time || loop(fused).run_time)
        loop(fused).run_time = loop(fused).size() * loop(part).size();
      loop(fused).extent = saturating_multiply(loop(fused).extent, loop(part).extent);
      loop(fused).parallel = loop(fused).parallel || loop(part).parallel;
    }
    *std::ranges::find(stage_->order, loop(fused).fused_from.front()) = fused;
    std::erase_if(stage_->order, [&](LoopId id) { return !loop(id).is_leaf(); });
  }

  void operator()(const step::Reorder& reorder) {
    select_stage(reorder.loops.front());
    std::vector<LoopId> moved;
    for (const std::string& name : reorder.loops) {
      if (std::ranges::count(reorder.loops, name) > 1) throw input_error("'{}' is named twice", name);
      moved.push_back(leaf(name));
    }
    auto next = moved.begin();
    for (LoopId& id : stage_->order) {
      if (std::ranges::find(moved, id) != moved.end()) id = *next++;
    }
  }

  void operator()(const step::Bind& bind) {
    select_stage(bind.loop);
    const auto holder = std::ranges::find(stage_->loops, bind.axis, &Loop::axis);
    if (holder != stage_->loops.end())
      throw input_error("{} is already bound to '{}'; fuse the two loops and bind the result",
                        to_string(bind.axis), holder->name);
    place(bind.loop, bind.axis < LaunchAxis::ThreadX ? kOnBlocks : kOnThreads).axis = bind.axis;
  }

  void operator()(const step::Cluster& cluster) {
    select_stage(cluster.loop);
    Loop& bound = loop(leaf(cluster.loop));
    if (bound.placement != kOnBlocks)
      throw input_error("bind '{}' to an axis of blockIdx before it becomes a cluster", cluster.loop);
    bound.clustered_at = line_;
  }

  void operator()(const step::Serial& serial) {
    select_stage(serial.loop);
    place(serial.loop, kSerial);
  }

  void operator()(const step::Unroll& unroll) {
    select_stage(unroll.loop);
    loop(leaf(unroll.loop)).unrolled = true;
  }

  void operator()(const step::Vectorize& vectorize) {
    select_stage(vectorize.loop);
    loop(leaf(vectorize.loop)).vectorized = true;
  }

  void operator()(const step::Stage& stage) {
    std::vector<Buffer>& buffers = program_.plan.buffers;
    if (std::ranges::find(buffers, stage.buffer, &Buffer::name) == buffers.end()) {
      const auto names = mapped(buffers, &Buffer::name);
      throw input_error("there is no buffer '{}'; {}", stage.buffer, suggest(stage.buffer, names));
    }
    std::erase_if(stage_->stagings, [&](const Staging& earlier) { return earlier.buffer == stage.buffer; });
    stage_->stagings.push_back({stage.buffer, stage.space, stage.pipeline_stages, line_});
  }

  void operator()(const step::Occupancy& occupancy) { stage_->occupancy = occupancy.blocks; }

  void operator()(const step::Call& call) {
    select_stage(call.loops.front());
    if (!stage_->called.empty()) throw input_error("stage {} already calls {}", stage_->name, stage_->called);
    stage_->called = call.routine;
    stage_->called_at = line_;
    for (const std::string& name : call.loops) place(name, kInRoutine);
  }

 private:
  Loop& loop(LoopId id) { return stage_->loops[id]; }

  Stage* stage_with(const std::string& name) {
    for (Stage& stage : program_.stages) {
      if (std::ranges::find(stage.loops, name, &Loop::name) != stage.loops.end()) return &stage;
    }
    return nullptr;
  }

  void select_stage(const std::string& name) {
    if (program_.stages.size() == 1) return;
    if (Stage* stage = stage_with(name)) stage_ = stage;
  }

  LoopId leaf(const std::string& name) {
    const auto found =
        std::ranges::find(stage_->order, name, [&](LoopId id) -> auto& { return loop(id).name; });
    if (found != stage_->order.end() && loop(*found).is_leaf()) return *found;
    std::vector<std::string> names(stage_->order.size());
    std::ranges::transform(stage_->order, names.begin(), [&](LoopId id) { return loop(id).name; });
    throw input_error("there is no loop '{}' at this point; the loops are {}", name, fmt::join(names, ", "));
  }

  LoopId free_loop(const std::string& name) {
    const LoopId id = leaf(name);
    if (loop(id).placement != kUnplaced)
      throw input_error("loop '{}' was already placed, on line {}", name, loop(id).placed_at);
    return id;
  }

  Loop& place(const std::string& name, Placement placement) {
    Loop& placed = loop(free_loop(name));
    placed.placement = placement;
    placed.placed_at = line_;
    return placed;
  }

  LoopId add(const std::string& name, std::int64_t extent, bool parallel) {
    if (stage_with(name) != nullptr) throw input_error("the name '{}' is already taken", name);
    stage_->loops.push_back({.name = name, .extent = extent, .parallel = parallel, .line = line_});
    return stage_->loops.size() - 1;
  }

  Program& program_;
  Stage* stage_;
  int line_ = 0;
};

void spread_placements(Stage& stage) {
  for (LoopId id = stage.loops.size(); id-- > 0;) {
    Loop& loop = stage.loops[id];
    if (loop.split_into) {
      loop.placement =
          stage.loops[loop.split_into->outer].placement | stage.loops[loop.split_into->inner].placement;
    } else if (loop.fused_into) {
      loop.placement = stage.loops[*loop.fused_into].placement;
    } else if (loop.placement == kUnplaced && loop.extent > 1 && (loop.unrolled || !loop.parallel)) {
      // A reduction is serial by default. A parallel loop is not, since that would hide a forgotten bind.
      loop.placement = kSerial;
    }
  }
}

}  // namespace

void apply_steps(const Schedule& schedule, Program& program) {
  program.file = schedule.file;
  for (Stage& stage : program.stages) stage.loops.reserve(stage.loops.size() + 2 * schedule.steps.size());
  StepApplier applier(program);
  for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
    const int line = schedule.line_of(i);
    blaming(fmt::format("{}:{}", schedule.file, line), [&] { applier.apply(schedule.steps[i], line); });
  }
  for (Stage& stage : program.stages) spread_placements(stage);
}

}  // namespace kernfit
