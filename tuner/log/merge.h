#pragma once

#include <filesystem>
#include <vector>

#include "tuner/log/record.h"

namespace kernfit {

struct MergeCounts {
  std::int64_t read = 0;
  /// Trials that the destination did not have.
  std::int64_t added = 0;
};

/// Adds the sources, which are logs or their JSON Lines, and `starts` to the destination, which is created if
/// need be. The records that result are the same in any order and after any repetition, and memory does not
/// grow with the trials. A source that is damaged or no log gets an InputError before anything is written.
MergeCounts merge_logs(const std::vector<std::filesystem::path>& sources,
                       const std::filesystem::path& destination, std::vector<Start> starts = {});

}  // namespace kernfit
