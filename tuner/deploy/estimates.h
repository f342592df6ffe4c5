#pragma once

#include "tuner/tune/candidate.h"
#include "tuner/tune/transfer_model.h"

namespace kernfit {

/// A workload's candidates in the order of the cost model, as corrected by what the log has measured.
class Estimates {
 public:
  /// All three must outlive it.
  Estimates(const Operation& operation, const Target& target, TransferModel& transfer);

  /// The next that passes the verifier's first stage. Once none is left, the first rejection.
  Outcome<Candidate> next();

 private:
  const Operation& operation_;
  const Target& target_;
  std::unique_ptr<Strategy> ranking_;
  int attempts_ = 0;
  std::optional<Rejection> first_rejection_;
};

}  // namespace kernfit
