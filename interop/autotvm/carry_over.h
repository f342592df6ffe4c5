#pragma once

// Audits an AutoTVM log's records, and turns them into starting points for tuning.

#include <map>

#include "interop/autotvm/autotvm_log.h"
#include "kernfit/target.h"

namespace kernfit {

/// The block's threads and shared memory, against the target's limits. Registers are not in the log.
std::vector<Finding> overflows_of(const AutoTvmBlock& block, const Target& target);

/// Gathers the workloads of AutoTVM records, each with its fastest few tilings.
class StartCollector {
 public:
  void take(const AutoTvmRecord& record);

  [[nodiscard]] std::vector<Start> starts() const;
  [[nodiscard]] std::vector<std::string> workloads() const;
  /// How many records were left out, by the reason.
  [[nodiscard]] const std::map<std::string, std::int64_t>& left_out() const { return left_out_; }

 private:
  std::map<std::string, std::vector<Start>> by_workload_;
  std::map<std::string, std::int64_t> left_out_;
};

}  // namespace kernfit
