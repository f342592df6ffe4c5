#pragma once

#include <string>
#include <vector>

namespace kernfit {

// Where CUDA's parts may be: a toolkit, a conda or Python environment, or what scripts/setup installed.
// Each file is listed once, in the order in which the places are searched.

/// The libraries that match a glob pattern, such as `libnvrtc.so.*`.
std::vector<std::string> find_libraries(const std::string& pattern);
std::vector<std::string> libraries_in(const std::string& folder, const std::string& pattern);
std::vector<std::string> find_programs(const std::string& name);

}  // namespace kernfit
