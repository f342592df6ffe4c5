#pragma once

#include <vector>

#include "core/binary.h"

namespace kernfit {

Finding overflow(Resource resource, std::int64_t used, std::int64_t allowed, std::string message,
                 std::string fix);

/// The most threads that a block of this kernel can have.
std::int64_t largest_block(const KernelResources& kernel, const Target& target);

/// Block and grid sizes, which are known before compiling.
void check_geometry(const Launch& launch, const Target& target, std::vector<Finding>& findings);

void check_shared_memory(std::int64_t static_bytes, std::int64_t dynamic_bytes, const Target& target,
                         std::vector<Finding>& findings);

Finding cluster_overflow(std::int64_t blocks, const Target& target, std::string fix);
Finding constant_overflow(std::int64_t used, std::int64_t allowed, const Target& target);
Finding parameter_overflow(std::int64_t used, std::int64_t allowed, const Target& target);

/// Every limit on launching a compiled kernel: those above, and those that only the cubin can tell.
std::vector<Finding> check_launch(const Launch& launch, const KernelResources& kernel, const Target& target);

}  // namespace kernfit
