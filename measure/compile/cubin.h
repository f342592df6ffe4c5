#pragma once

#include <string_view>
#include <vector>

#include "core/binary.h"

namespace kernfit {

struct CubinContents {
  std::int64_t arch = 0;
  /// False for a relocatable cubin, as -rdc=true makes.
  bool linked = true;
  std::vector<KernelResources> kernels;
};

/// Reads resources from the ELF itself; a compiler's log can be imitated by `#pragma message`.
/// Throws InputError for anything but a whole cubin.
CubinContents read_cubin(std::string_view bytes);

}  // namespace kernfit
