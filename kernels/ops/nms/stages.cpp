#include "kernels/ops/nms/stages.h"

#include <bit>

#include "core/arithmetic.h"
#include "kernels/ir/tiling.h"
#include "kernels/ops/family.h"

namespace kernfit::nms {
namespace {

Stage stage_with(const std::string& name, std::int64_t lists, std::int64_t boxes) {
  Stage stage{.name = "nms_" + name};
  stage.add_loop({.name = name + "_list", .extent = lists});
  stage.add_loop({.name = name + "_box", .extent = boxes});
  return stage;
}

Buffer scratch(std::string name, std::vector<std::int64_t> shape) {
  return {std::move(name), BufferRole::Scratch, DType::I32, std::move(shape)};
}

Routine routine_for(const Nms& nms, std::string_view header, std::string_view type,
                    std::initializer_list<Routine::Constant> constants) {
  Routine routine{.header = header,
                  .type = type,
                  .constants = {{"kBoxes", nms.boxes},
                                {"kClasses", nms.classes},
                                {"kCapacity", nms.capacity()},
                                {"kCentered", flag(nms.centered)}},
                  .members = element_member(nms.dtype)};
  routine.constants.insert(routine.constants.end(), constants);
  return routine;
}

auto sort_levels(const Stage& stage) {
  return levels_of(stage, {"sort_box"}, kAcrossBlocks, kInRoutine, kOnThreads);
}

Routine fit_sort(const Nms& nms, const Stage& stage) {
  const auto [list] = levels_of(stage, {"sort_list"}, kAcrossBlocks);
  const auto [runs, passes, threads] = sort_levels(stage);
  const std::int64_t run = passes.extent * threads.extent;
  require_threads(stage, threads.extent);
  require(std::has_single_bit(static_cast<std::uint64_t>(run)) && passes.extent >= 2 && passes.extent <= 64,
          "a run must be a power of two, with 2 to 64 boxes a thread");
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_sort.cuh", "kf::NmsSort",
                                {{"kRun", run}, {"kRuns", runs.extent}, {"kThreads", threads.extent}});
  routine.buffers = {"scores", "score_threshold", "keys", "run_sizes"};
  routine.coordinates = {list.id, runs.id};
  routine.workspaces = {scratch("keys", {nms.lists(), slots_of(nms), 2}),
                        scratch("run_sizes", {nms.lists(), runs.extent})};
  routine.shared = {{"keys", 8 * run + 4}};
  return routine;
}

Routine fit_rank(const Nms& nms, const Stage& stage) {
  const auto [runs, passes, threads] = sort_levels(*stage.previous);
  const auto [list] = levels_of(stage, {"rank_list"}, kAnywhereOutside);
  const auto [slot] = levels_of(stage, {"rank_box"}, kAnywhereOutside);
  // Searches in more runs at once cost registers, and hide little more.
  const std::int64_t at_once = ceil_div(runs.extent, ceil_div(runs.extent, 13));
  levels_of(stage, {"rank_search"}, kInRoutine);
  Routine routine =
      routine_for(nms, "kernels/ops/nms/nms_sort.cuh", "kf::NmsRank",
                  {{"kRun", passes.extent * threads.extent}, {"kRuns", runs.extent}, {"kAtOnce", at_once}});
  routine.buffers = {"keys", "run_sizes", "order", "state", "selected", "counts"};
  routine.coordinates = {list.id, slot.id};
  routine.workspaces = {scratch("order", {nms.lists(), slots_of(nms)}), scratch("state", {nms.lists(), 4})};
  return routine;
}

Routine fit_pairs(const Nms& nms, const Stage& stage) {
  require(mask_bytes(nms) <= kLargestMaskBytes, "the mask would take more than 32 MiB; use nms_scan");
  const auto [list] = levels_of(stage, {"pairs_list"}, kAcrossBlocks);
  const auto [tiles, threads] = levels_of(stage, {"pairs_box"}, kAcrossBlocks, kOnThreads);
  const auto [word_tiles, words] = levels_of(stage, {"pairs_word"}, kAcrossBlocks, kInRoutine);
  require_threads(stage, threads.extent);
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_mask.cuh", "kf::NmsPairs",
                                {{"kThreads", threads.extent}, {"kWords", words.extent}});
  routine.buffers = {"boxes", "order", "state", "iou_threshold", "mask"};
  routine.coordinates = {list.id, tiles.id, word_tiles.id};
  routine.workspaces = {scratch("mask", {mask_bytes(nms) / 4})};
  routine.shared = {{"boxes", product({words.extent, 32, 16})}};
  return routine;
}

Routine fit_mask(const Nms& nms, const Stage& stage) {
  require(stage.previous->name == "nms_pairs",
          "it reads the mask, so the stage before it must call nms_pairs");
  const auto [list] = levels_of(stage, {"select_list"}, kAcrossBlocks);
  const auto [tiles, threads] = levels_of(stage, {"select_box"}, kInRoutine, kOnThreads);
  require_threads(stage, threads.extent);
  Routine routine =
      routine_for(nms, "kernels/ops/nms/nms_mask.cuh", "kf::NmsMask", {{"kThreads", threads.extent}});
  routine.buffers = {"mask", "order", "state", "max_boxes", "selected", "counts"};
  routine.coordinates = {list.id};
  routine.shared = {{"decisions", tiles.extent * threads.extent / 8}};
  return routine;
}

Routine fit_scan(const Nms& nms, const Stage& stage) {
  const auto [list] = levels_of(stage, {"select_list"}, kAcrossBlocks);
  const auto [tiles, threads, each] = levels_of(stage, {"select_box"}, kAcrossBlocks, kOnThreads, kInRoutine);
  require_threads(stage, threads.extent);
  require(each.extent <= 16, "a thread takes at most 16 boxes");
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_scan.cuh", "kf::NmsScan",
                                {{"kThreads", threads.extent}, {"kEach", each.extent}});
  routine.buffers = {"boxes", "order", "state", "iou_threshold", "max_boxes", "kept", "selected", "counts"};
  routine.coordinates = {list.id};
  routine.workspaces = {scratch("kept", {nms.lists(), nms.capacity(), 4})};
  routine.shared = {{"boxes", saturating_multiply(threads.extent, 16)}, {"candidates", 400}};
  return routine;
}

}  // namespace

std::int64_t mask_bytes(const Nms& nms) {
  return product({nms.lists(), slots_of(nms), ceil_div(slots_of(nms), 32), 4});
}

Program stages_of(const Nms& nms) {
  Program program;
  for (const char* name : {"sort", "rank", "pairs", "select"})
    program.stages.push_back(stage_with(name, nms.lists(), slots_of(nms)));
  program.stages[1].add_loop({.name = "rank_search", .extent = slots_of(nms), .parallel = false});
  program.stages[2].add_loop({.name = "pairs_word", .extent = ceil_div(slots_of(nms), 32)});
  program.stages[2].optional = true;
  program.plan.buffers = {
      {"boxes", BufferRole::Input, nms.dtype, {nms.batch, nms.boxes, 4}},
      {"scores", BufferRole::Input, nms.dtype, {nms.batch, nms.classes, nms.boxes}},
      {"selected", BufferRole::Output, DType::I32, {nms.batch, nms.classes, nms.capacity()}},
      {"counts", BufferRole::Output, DType::I32, {nms.batch, nms.classes}}};
  program.plan.scalars = {{"iou_threshold", DType::F32, nms.iou},
                          {"score_threshold", DType::F32, nms.score},
                          {"max_boxes", DType::I32, static_cast<double>(nms.max)}};
  return program;
}

Routine fit_stage(const Nms& nms, const Stage& stage) {
  if (stage.name == "nms_select") {
    require(stage.called == "nms_mask" || stage.called == "nms_scan",
            "this stage calls nms_mask or nms_scan");
    return stage.called == "nms_mask" ? fit_mask(nms, stage) : fit_scan(nms, stage);
  }
  require(stage.called == stage.name, "this stage calls the routine of its own name");
  if (stage.name == "nms_sort") return fit_sort(nms, stage);
  return stage.name == "nms_rank" ? fit_rank(nms, stage) : fit_pairs(nms, stage);
}

}  // namespace kernfit::nms
