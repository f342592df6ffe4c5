#pragma once

#include "cli/arguments.h"
#include "interop/user_kernel/replay.h"

namespace kernfit::cli {

/// `others`, then the flags that steer the search.
std::vector<Flag> with_search_flags(std::vector<Flag> others);
SearchOptions search_options(const Arguments& arguments);
/// Warns of each family in --family that no task has. Throws InputError if no task has any of them.
void require_families(const SearchOptions& options, const std::vector<Task>& tasks, const Target& target);

/// Takes the budget from a T1 file where no flag gives one, and says how its outputs will be checked.
void adopt_file_settings(const std::vector<Task>& tasks, TuneOptions& options);

struct Replay {
  std::shared_ptr<const T1Kernel> problem;
  t1::Recording recording;
  Context context;
};

/// Reads the files of `tune --replay`, and takes the budget as above. Throws InputError.
Replay open_replay(const Arguments& arguments, TuneOptions& options);

}  // namespace kernfit::cli
