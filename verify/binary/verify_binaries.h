#pragma once

#include "verify/known_launch.h"
#include "verify/verification.h"

namespace kernfit {

/// A result for each kernel of a cubin, fatbin, object, library, program or archive on each target: none
/// where the file holds no kernel. Throws InputError for a damaged file.
std::vector<Verification> verify_binaries(const std::string& path, const LaunchRequest& request,
                                          const std::vector<Target>& targets, Compilers& compilers);

}  // namespace kernfit
