
#include <cmath>

#include "core/arithmetic.h"
#include "kernels/ops/nms/stages.h"

namespace kernfit::nms {
namespace {

constexpr std::int64_t kPairThreads = 128;

double expected_kept(const Nms& nms) {
  const double boxes = real(padded_boxes(nms));
  // Around each object, the kept boxes grow with the logarithm of all.
  return std::min(real(nms.capacity()), nms.data == "sparse" ? boxes : 60 * std::log2(2 + boxes / 60));
}

KernelCost scan_cost(const Nms& nms, const Knobs& knobs, const Target& target) {
  const double tile = real(knobs.select_threads * knobs.each);
  const double kept = expected_kept(nms);
  // Tiles after the one that reaches the maximum leave at once.
  const double needed =
      kept < real(nms.capacity()) ? real(padded_boxes(nms)) : std::min(4 * kept, real(padded_boxes(nms)));
  const double tiles = std::ceil(needed / tile);
  const double step_trips =
      1.5 + tile * 32 * 8 / 2 / real(target.fp32_lanes) / 500 + 4 * 32 / real(knobs.select_threads);
  return {
      .blocks = nms.lists() * static_cast<std::int64_t>(tiles),
      .threads = knobs.select_threads,
      .registers = 40 + 8 * knobs.each,
      .shared_bytes = 16 * knobs.select_threads,
      .issue_cycles = tile * kept * (6 + 2 / real(knobs.each)) / 128 / (tiles > 1 ? 1 : 4),
      .trips = (5 * tiles + (tiles + kept / 24) * step_trips) / std::ceil(tiles / real(4 * target.sm_count))};
}

KernelCost mask_cost(const Nms& nms, const Knobs& knobs) {
  const std::int64_t boxes = padded_boxes(nms);
  const double words = real(boxes * ceil_div(boxes, 32)) / 2;
  const double threads = real(knobs.select_threads);
  const double tiles = std::ceil(real(boxes) / threads);
  return {.blocks = nms.lists(),
          .threads = knobs.select_threads,
          .registers = 32 + knobs.select_threads / 32,
          .issue_cycles = (6 * words + tiles * threads * threads / 3) / 128,
          .l2_bytes = 4 * words,
          .trips = 2 + 3 * tiles + words / threads / 16};
}

double earlier_stages_us(const Nms& nms, bool mask, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t boxes = padded_boxes(nms);
  const std::int64_t runs = ceil_div(boxes, knobs.run);
  const double levels = std::log2(real(knobs.run));
  const double exchanges = levels * (levels + 1) / 2;
  const double searches = runs > 1 ? real(runs) * levels : 0;
  const KernelCost sort{.blocks = nms.lists() * runs,
                        .threads = knobs.sort_threads,
                        .shared_bytes = 8 * knobs.run,
                        .issue_cycles = exchanges * real(knobs.run) * 9 / 128,
                        .trips = 2 + exchanges / 8};
  const KernelCost rank{.blocks = nms.lists() * ceil_div(boxes, knobs.rank_threads),
                        .threads = knobs.rank_threads,
                        .registers = 48,
                        .issue_cycles = real(knobs.rank_threads) * searches * 10 / 128,
                        .trips = 3 + std::ceil(searches / 13 / levels) * levels / 2};
  const KernelCost pairs{
      .blocks = nms.lists() * ceil_div(ceil_div(boxes, kPairThreads) * ceil_div(boxes, 32 * knobs.each), 2),
      .threads = kPairThreads,
      .issue_cycles = 80 + 280 * real(knobs.each),
      .trips = 4};
  return estimate_us(sort, target) + estimate_us(rank, target) + (mask ? estimate_us(pairs, target) : 0);
}

std::optional<KernelCost> select_cost(const Nms& nms, bool mask, const Target& target, KnobValues values) {
  const auto knobs = knobs_from<Knobs>(values);
  const std::int64_t tile = knobs.select_threads * (mask ? 1 : knobs.each);
  const std::int64_t enough = std::max<std::int64_t>(2 * nms.boxes - 1, 128);
  if (knobs.run < 2 * knobs.sort_threads || knobs.run > 16 * knobs.sort_threads ||
      std::max(knobs.run, tile) > enough)
    return std::nullopt;
  return mask ? mask_cost(nms, knobs) : scan_cost(nms, knobs, target);
}

void bind(const std::string& stage, std::vector<std::string> block_loops, Schedule& schedule) {
  block_loops.insert(block_loops.begin(), stage + "_list");
  schedule.add({step::Fuse{std::move(block_loops), stage + "_block"},
                step::Bind{stage + "_block", LaunchAxis::BlockX},
                step::Bind{stage + "_thread", LaunchAxis::ThreadX}});
}

}  // namespace

Schedule schedule_of(bool mask, const Knobs& knobs) {
  Schedule schedule{{step::Split{"sort_box", knobs.run, "sort_run", "sort_key"},
                     step::Split{"sort_key", knobs.sort_threads, "sort_pass", "sort_thread"}}};
  bind("sort", {"sort_run"}, schedule);
  schedule.add({step::Call{"nms_sort", {"sort_pass"}},
                step::Split{"rank_box", knobs.rank_threads, "rank_tile", "rank_thread"}});
  bind("rank", {"rank_tile"}, schedule);
  schedule.add({step::Call{"nms_rank", {"rank_search"}}});
  if (mask) {
    schedule.add({step::Split{"pairs_box", kPairThreads, "pairs_tile", "pairs_thread"},
                  step::Split{"pairs_word", knobs.each, "pairs_words", "pairs_each"}});
    bind("pairs", {"pairs_tile", "pairs_words"}, schedule);
    schedule.add({step::Call{"nms_pairs", {"pairs_each"}},
                  step::Split{"select_box", knobs.select_threads, "select_tile", "select_thread"},
                  step::Bind{"select_list", LaunchAxis::BlockX},
                  step::Bind{"select_thread", LaunchAxis::ThreadX}, step::Call{"nms_mask", {"select_tile"}}});
    return schedule;
  }
  schedule.add({step::Split{"select_box", knobs.select_threads * knobs.each, "select_tile", "select_place"},
                step::Split{"select_place", knobs.each, "select_thread", "select_each"}});
  bind("select", {"select_tile"}, schedule);
  schedule.add({step::Call{"nms_scan", {"select_each"}}});
  return schedule;
}

Family family_of(const Nms& nms, bool mask) {
  return {.name = mask ? "mask" : "scan",
          .knobs = {{"run", {128, 256, 512, 1024, 2048, 4096, 8192}},
                    {"sort_threads", {64, 128, 256, 512, 1024}},
                    {"rank_threads", {64, 256}},
                    {"select_threads", {32, 64, 128, 256, 512, 1024}},
                    {mask ? "thread_words" : "thread_boxes", {1, 2, 4, 8}}},
          .suits = [=](const Target& /*target*/) { return !mask || mask_bytes(nms) <= kLargestMaskBytes; },
          .cost = std::bind_front(select_cost, nms, mask),
          .schedule = [=](KnobValues values) { return schedule_of(mask, knobs_from<Knobs>(values)); },
          .costed_kernel = "nms_select",
          .other_kernels_us = std::bind_front(earlier_stages_us, nms, mask)};
}

}  // namespace kernfit::nms
