#include "interop/autotvm/carry_over.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "kernels/ops/operation.h"
#include "kernels/verify/launch_limits.h"

namespace kernfit {
namespace {

constexpr std::size_t kTilingsOfAWorkload = 3;

void keep_if_fast(Start start, std::vector<Start>& kept) {
  kept.push_back(std::move(start));
  std::ranges::sort(kept, {}, [](const Start& one) { return std::tie(one.their_us, one.tiling); });
  std::vector<Start> distinct;
  for (Start& one : kept) {
    if (distinct.size() < kTilingsOfAWorkload &&
        std::ranges::count(distinct, one.tiling, &Start::tiling) == 0)
      distinct.push_back(std::move(one));
  }
  kept = std::move(distinct);
}

}  // namespace

std::vector<Finding> overflows_of(const AutoTvmBlock& block, const Target& target) {
  std::vector<Finding> findings;
  check_geometry({.block = block.threads}, target, findings);
  check_shared_memory(block.shared_bytes, 0, target, findings);
  // The verifier's remedies are for those who write their own CUDA.
  for (Finding& finding : findings) finding.fix = "tune this workload again for the target";
  return findings;
}

void StartCollector::take(const AutoTvmRecord& record) {
  if (record.workload.empty()) {
    ++left_out_["kernfit has no workload for " + printable(record.template_name) + " on " +
                printable(record.target.substr(0, record.target.find(' ')))];
    return;
  }
  try {
    const OperationPtr operation = parse_workload(record.workload);
    std::vector<Start>& kept = by_workload_[operation->workload()];
    Start start{operation->workload(), operation->core_workload()};
    if (record.time_us && record.block && !record.block->tiling.empty()) {
      std::erase_if(kept, [](const Start& one) { return one.tiling.empty(); });
      start.tiling = record.block->tiling;
      // In whole nanoseconds, which come back the same from text.
      start.their_us = std::round(1e3 * *record.time_us) / 1e3;
      keep_if_fast(std::move(start), kept);
    } else if (kept.empty()) {
      kept.push_back(std::move(start));
    }
  } catch (const InputError& error) {
    ++left_out_[error.what()];
  }
}

std::vector<Start> StartCollector::starts() const {
  std::vector<Start> all;
  for (const auto& [workload, kept] : by_workload_) all.insert(all.end(), kept.begin(), kept.end());
  return all;
}

std::vector<std::string> StartCollector::workloads() const {
  return mapped(by_workload_, [](const auto& entry) { return entry.first; });
}

}  // namespace kernfit
