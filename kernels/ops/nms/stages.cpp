#include "kernels/ops/nms/stages.h"

#include <bit>

#include "core/arithmetic.h"

namespace kernfit::nms {
namespace {

Stage stage_with(const std::string& name, std::int64_t lists, std::int64_t boxes) {
  Stage stage{.name = "nms_" + name};
  stage.add_loop({.name = name + "_list", .extent = lists, .key = "n"});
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

LoopForm form_of(const Stage& stage, unsigned allowed, LoopForm::Names coordinates) {
  return {stage, schedule_of(stage.called != "nms_scan", knobs_from<Knobs>(kAnyKnobs)), allowed, coordinates};
}

Routine fit_sort(const Nms& nms, const Stage& stage) {
  const LoopForm form = form_of(stage, kAcrossBlocks, {"sort_list", "sort_run"});
  const Loop& threads = form.require_placed("sort_thread", kOnThreads);
  const std::int64_t runs = form["sort_run"].extent;
  const std::int64_t passes = form["sort_pass"].extent;
  const std::int64_t run = form["sort_key"].extent;
  require_threads(stage, threads.extent);
  require(std::has_single_bit(static_cast<std::uint64_t>(run)) && passes >= 2 && passes <= 64,
          "a run must be a power of two, with 2 to 64 boxes a thread");
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_sort.cuh", "kf::NmsSort",
                                {{"kRun", run}, {"kRuns", runs}, {"kThreads", threads.extent}});
  routine.buffers = {"scores", "score_threshold", "keys", "run_sizes"};
  routine.coordinates = form.coordinates();
  routine.workspaces = {scratch("keys", {nms.lists(), padded_boxes(nms), 2}),
                        scratch("run_sizes", {nms.lists(), runs})};
  routine.shared = {{"keys", 8 * run}, {"counter", 4, "kCounter"}};
  return routine;
}

Routine fit_rank(const Nms& nms, const Stage& stage) {
  const LoopForm form = form_of(stage, kAnywhereOutside, {"rank_list", "rank_box"});
  const LoopForm sort = form_of(*stage.previous, kAcrossBlocks, {});
  const std::int64_t runs = sort["sort_run"].extent;
  // Searches in more runs at once cost registers, and hide little more.
  const std::int64_t at_once = ceil_div(runs, ceil_div(runs, 13));
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_sort.cuh", "kf::NmsRank",
                                {{"kRun", sort["sort_key"].extent}, {"kRuns", runs}, {"kAtOnce", at_once}});
  routine.buffers = {"keys", "run_sizes", "order", "state", "selected", "counts"};
  routine.coordinates = form.coordinates();
  routine.workspaces = {scratch("order", {nms.lists(), padded_boxes(nms)}),
                        scratch("state", {nms.lists(), 4})};
  return routine;
}

Routine fit_pairs(const Nms& nms, const Stage& stage) {
  require(mask_bytes(nms) <= kLargestMaskBytes, "the mask would take more than 32 MiB; use nms_scan");
  const LoopForm form = form_of(stage, kAcrossBlocks, {"pairs_list", "pairs_tile", "pairs_words"});
  const Loop& threads = form.require_placed("pairs_thread", kOnThreads);
  const Loop& words = form["pairs_each"];
  require_threads(stage, threads.extent);
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_mask.cuh", "kf::NmsPairs",
                                {{"kThreads", threads.extent}, {"kWords", words.extent}});
  routine.buffers = {"boxes", "order", "state", "iou_threshold", "mask"};
  routine.coordinates = form.coordinates();
  routine.workspaces = {scratch("mask", {mask_bytes(nms) / 4})};
  routine.shared = {{"boxes", product({words.extent, 32, 16})}};
  return routine;
}

Routine fit_mask(const Nms& nms, const Stage& stage) {
  require(stage.previous->name == "nms_pairs",
          "it reads the mask, so the stage before it must call nms_pairs");
  const LoopForm form = form_of(stage, kAcrossBlocks, {"select_list"});
  const Loop& threads = form.require_placed("select_thread", kOnThreads);
  require_threads(stage, threads.extent);
  Routine routine =
      routine_for(nms, "kernels/ops/nms/nms_mask.cuh", "kf::NmsMask", {{"kThreads", threads.extent}});
  routine.buffers = {"mask", "order", "state", "max_boxes", "selected", "counts"};
  routine.coordinates = form.coordinates();
  routine.shared = {{"decisions", form["select_tile"].extent * threads.extent / 8}};
  return routine;
}

Routine fit_scan(const Nms& nms, const Stage& stage) {
  const LoopForm form = form_of(stage, kAcrossBlocks, {"select_list"});
  form.require_placed("select_tile", kAcrossBlocks);
  const Loop& threads = form.require_placed("select_thread", kOnThreads);
  const Loop& each = form["select_each"];
  require_threads(stage, threads.extent);
  require(each.extent <= 16, "a thread takes at most 16 boxes");
  Routine routine = routine_for(nms, "kernels/ops/nms/nms_scan.cuh", "kf::NmsScan",
                                {{"kThreads", threads.extent}, {"kEach", each.extent}});
  routine.buffers = {"boxes", "order", "state", "iou_threshold", "max_boxes", "kept", "selected", "counts"};
  routine.coordinates = form.coordinates();
  routine.workspaces = {scratch("kept", {nms.lists(), nms.capacity(), 4})};
  routine.shared = {{"boxes", saturating_multiply(threads.extent, 16)}, {"candidates", 400, "kCandidates"}};
  return routine;
}

}  // namespace

std::int64_t mask_bytes(const Nms& nms) {
  return product({nms.lists(), padded_boxes(nms), ceil_div(padded_boxes(nms), 32), 4});
}

Program stages_of(const Nms& nms) {
  Program program;
  for (const char* name : {"sort", "rank", "pairs", "select"})
    program.stages.push_back(stage_with(name, nms.lists(), padded_boxes(nms)));
  program.stages[1].add_loop({.name = "rank_search", .extent = padded_boxes(nms), .parallel = false});
  program.stages[2].add_loop({.name = "pairs_word", .extent = ceil_div(padded_boxes(nms), 32)});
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
