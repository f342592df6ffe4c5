#include "kernels/ops/nms/spaces.h"

#include <fmt/format.h>

#include <cmath>

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ops/family.h"
#include "kernels/ops/nms/stages.h"
#include "kernfit/errors.h"

namespace kernfit::nms {
namespace {

struct Knobs {
  /// The boxes that one block filters and sorts.
  std::int64_t run;
  std::int64_t sort_threads;
  std::int64_t rank_threads;
  std::int64_t select_threads;
  /// For a scan, the boxes of a thread. For a mask, the words of it that a thread computes.
  std::int64_t each;
};

constexpr std::int64_t kPairThreads = 128;

Space bare_space(bool mask) {
  return {mask ? "mask" : "scan",
          {{"run", {128, 256, 512, 1024, 2048, 4096, 8192}},
           {"sort_threads", {64, 128, 256, 512, 1024}},
           {"rank_threads", {64, 256}},
           {"select_threads", {32, 64, 128, 256, 512, 1024}},
           {mask ? "thread_words" : "thread_boxes", {1, 2, 4, 8}}}};
}

struct Choice {
  bool mask;
  Knobs knobs;
};

Choice choice_of(const Config& config) {
  for (const bool mask : {false, true}) {
    if (const auto values = bare_space(mask).values_of(config)) return {mask, knobs_from<Knobs>(*values)};
  }
  throw InputError(fmt::format("'{}' is no config of nms", printable(to_string(config))));
}

bool is_sensible(const Nms& nms, const Choice& choice) {
  const Knobs& knobs = choice.knobs;
  const std::int64_t tile = knobs.select_threads * (choice.mask ? 1 : knobs.each);
  const std::int64_t enough = std::max<std::int64_t>(2 * nms.boxes - 1, 128);
  return knobs.run >= 2 * knobs.sort_threads && knobs.run <= 16 * knobs.sort_threads && knobs.run <= enough &&
         tile <= enough;
}

double expected_kept(const Nms& nms) {
  const auto boxes = static_cast<double>(slots_of(nms));
  // Around each object, the kept boxes grow with the logarithm of all.
  return std::min(static_cast<double>(nms.capacity()),
                  nms.data == "sparse" ? boxes : 60 * std::log2(2 + boxes / 60));
}

KernelCost scan_cost(const Nms& nms, const Knobs& knobs, const Target& target) {
  const auto tile = static_cast<double>(knobs.select_threads * knobs.each);
  const double kept = expected_kept(nms);
  // Tiles after the one that reaches the maximum leave at once.
  const double needed = kept < static_cast<double>(nms.capacity())
                            ? static_cast<double>(slots_of(nms))
                            : std::min(4 * kept, static_cast<double>(slots_of(nms)));
  const double tiles = std::ceil(needed / tile);
  const double step_trips = 1.5 + tile * 32 * 8 / 2 / static_cast<double>(target.fp32_lanes) / 500 +
                            4 * 32 / static_cast<double>(knobs.select_threads);
  return {.blocks = nms.lists() * static_cast<std::int64_t>(tiles),
          .threads = knobs.select_threads,
          .registers = 40 + 8 * knobs.each,
          .shared_bytes = 16 * knobs.select_threads,
          .issue_cycles = tile * kept * (6 + 2 / static_cast<double>(knobs.each)) / 128 / (tiles > 1 ? 1 : 4),
          .trips = (5 * tiles + (tiles + kept / 24) * step_trips) /
                   std::ceil(tiles / static_cast<double>(4 * target.sm_count))};
}

/// In the order of the launches.
std::vector<KernelCost> costs_of(const Nms& nms, const Choice& choice, const Target& target) {
  const Knobs& knobs = choice.knobs;
  const std::int64_t boxes = slots_of(nms);
  const std::int64_t runs = ceil_div(boxes, knobs.run);
  const double levels = std::log2(static_cast<double>(knobs.run));
  const double exchanges = levels * (levels + 1) / 2;
  const double searches = runs > 1 ? static_cast<double>(runs) * levels : 0;
  std::vector<KernelCost> costs = {
      {.blocks = nms.lists() * runs,
       .threads = knobs.sort_threads,
       .shared_bytes = 8 * knobs.run,
       .issue_cycles = exchanges * static_cast<double>(knobs.run) * 9 / 128,
       .trips = 2 + exchanges / 8},
      {.blocks = nms.lists() * ceil_div(boxes, knobs.rank_threads),
       .threads = knobs.rank_threads,
       .registers = 48,
       .issue_cycles = static_cast<double>(knobs.rank_threads) * searches * 10 / 128,
       .trips = 3 + std::ceil(searches / 13 / levels) * levels / 2}};
  if (!choice.mask) {
    costs.push_back(scan_cost(nms, knobs, target));
    return costs;
  }
  const double words = static_cast<double>(boxes * ceil_div(boxes, 32)) / 2;
  const auto threads = static_cast<double>(knobs.select_threads);
  const double tiles = std::ceil(static_cast<double>(boxes) / threads);
  costs.push_back(
      {.blocks = nms.lists() * ceil_div(ceil_div(boxes, kPairThreads) * ceil_div(boxes, 32 * knobs.each), 2),
       .threads = kPairThreads,
       .issue_cycles = 80 + 280 * static_cast<double>(knobs.each),
       .trips = 4});
  costs.push_back({.blocks = nms.lists(),
                   .threads = knobs.select_threads,
                   .registers = 32 + knobs.select_threads / 32,
                   .issue_cycles = (6 * words + tiles * threads * threads / 3) / 128,
                   .l2_bytes = 4 * words,
                   .trips = 2 + 3 * tiles + words / threads / 16});
  return costs;
}

double total_us(const std::vector<KernelCost>& costs, const Target& target) {
  double total = 0;
  for (const KernelCost& cost : costs) total += estimate_us(cost, target);
  return total;
}

void add_steps(Schedule& schedule, std::initializer_list<Step> steps) {
  schedule.steps.insert(schedule.steps.end(), steps);
}

void bind(const std::string& stage, std::vector<std::string> block_loops, Schedule& schedule) {
  block_loops.insert(block_loops.begin(), stage + "_list");
  add_steps(schedule, {step::Fuse{std::move(block_loops), stage + "_block"},
                       step::Bind{stage + "_block", LaunchAxis::BlockX},
                       step::Bind{stage + "_thread", LaunchAxis::ThreadX}});
}

}  // namespace

std::vector<Space> spaces_of(const Nms& nms, const Target& target) {
  std::vector<Space> spaces;
  for (const bool mask : {false, true}) {
    if (mask && mask_bytes(nms) > kLargestMaskBytes) continue;
    spaces.push_back(bare_space(mask));
    spaces.back().estimate = [nms, mask, target](KnobValues values) {
      const Choice choice{mask, knobs_from<Knobs>(values)};
      return is_sensible(nms, choice) ? std::optional(total_us(costs_of(nms, choice, target), target))
                                      : std::nullopt;
    };
  }
  return spaces;
}

Schedule schedule_of(const Config& config) {
  const auto [mask, knobs] = choice_of(config);
  Schedule schedule{{step::Split{"sort_box", knobs.run, "sort_run", "sort_key"},
                     step::Split{"sort_key", knobs.sort_threads, "sort_pass", "sort_thread"}}};
  bind("sort", {"sort_run"}, schedule);
  add_steps(schedule, {step::Call{"nms_sort", {"sort_pass"}},
                       step::Split{"rank_box", knobs.rank_threads, "rank_tile", "rank_thread"}});
  bind("rank", {"rank_tile"}, schedule);
  add_steps(schedule, {step::Call{"nms_rank", {"rank_search"}}});
  if (mask) {
    add_steps(schedule, {step::Split{"pairs_box", kPairThreads, "pairs_tile", "pairs_thread"},
                         step::Split{"pairs_word", knobs.each, "pairs_words", "pairs_each"}});
    bind("pairs", {"pairs_tile", "pairs_words"}, schedule);
    add_steps(schedule,
              {step::Call{"nms_pairs", {"pairs_each"}},
               step::Split{"select_box", knobs.select_threads, "select_tile", "select_thread"},
               step::Bind{"select_list", LaunchAxis::BlockX},
               step::Bind{"select_thread", LaunchAxis::ThreadX}, step::Call{"nms_mask", {"select_tile"}}});
    return schedule;
  }
  add_steps(schedule,
            {step::Split{"select_box", knobs.select_threads * knobs.each, "select_tile", "select_place"},
             step::Split{"select_place", knobs.each, "select_thread", "select_each"}});
  bind("select", {"select_tile"}, schedule);
  add_steps(schedule, {step::Call{"nms_scan", {"select_each"}}});
  return schedule;
}

double predict_us(const Nms& nms, const Config& config, const Binary& binary, const Target& target) {
  std::vector<KernelCost> costs = costs_of(nms, choice_of(config), target);
  for (const KernelResources& kernel : binary.kernels) {
    if (kernel.name != "nms_select") continue;
    costs.back().registers = kernel.registers;
    costs.back().spilled = kernel.stack;
  }
  return total_us(costs, target);
}

}  // namespace kernfit::nms
