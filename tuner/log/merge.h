#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace kernfit {

struct MergeCounts {
  std::int64_t read = 0;
  /// Trials that the destination did not have.
  std::int64_t added = 0;
};

/// Adds the sources' trials and kernels to the destination, which is created if need be. The records that
/// result are the same in any order and after any repetition, and memory does not grow with the logs. A
/// source that is damaged or no log gets an InputError before anything is written.
MergeCounts merge_logs(const std::vector<std::filesystem::path>& sources,
                       const std::filesystem::path& destination);

}  // namespace kernfit
