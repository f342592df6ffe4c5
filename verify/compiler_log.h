#pragma once

// What NVRTC, nvcc and ptxas say, as findings. Resources come from the log only where there is no cubin to
// read.

#include <optional>

#include "kernfit/target.h"
#include "kernfit/verdict.h"
#include "verify/ptx/ptx_module.h"

namespace kernfit {

/// A finding for each error: `host_side_access`, `unsupported`, `resource_overflow` or else `compile_error`.
/// The assembler's lines are traced to the source through `ptx`; where they cannot be, findings point into
/// `ptx_file`.
std::vector<Finding> errors_in(std::string_view log, const PtxModule& ptx, const std::string& ptx_file,
                               const Target& target);

/// A host function that a `__host__ __device__` one calls. nvcc only warns, whether or not a kernel gets
/// there.
struct DoubtfulCall {
  Finding finding;
  std::string caller;
};
std::vector<DoubtfulCall> doubtful_calls_in(std::string_view log);

/// Whether NVRTC refused something that nvcc takes: host code, or a header of the host's.
bool needs_host_compiler(std::string_view log);

/// The static shared bytes of each kernel that has too many to assemble.
std::map<std::string, std::int64_t> oversized_shared_in(std::string_view log);

/// From a verbose log: the bytes that a thread stores because registers ran out.
std::optional<std::int64_t> spill_bytes_in(std::string_view log, const std::string& symbol);

}  // namespace kernfit
