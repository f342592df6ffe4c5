#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "core/binary.h"

namespace kernfit {

struct CubinContents {
  std::int64_t arch = 0;
  /// False for a relocatable cubin, as -rdc=true makes.
  bool linked = true;
  /// Sorted by name.
  std::vector<KernelResources> kernels;
  /// For sm_90a and its like.
  bool arch_specific = false;
  /// The CUDA release that made it, as in Target::cuda; 0 where it does not say.
  std::int64_t toolkit = 0;
  /// The kernels that have no EXIT instruction.
  std::set<std::string> never_returning;
};

/// Reads resources from the ELF itself; a compiler's log can be imitated by `#pragma message`.
/// Throws InputError for anything but a whole cubin.
CubinContents read_cubin(std::string_view bytes);

}  // namespace kernfit
