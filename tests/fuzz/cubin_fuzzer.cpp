// Links: kernfit_targets kernfit_verify

#include "core/target_catalog.h"
#include "kernels/verify/launch_limits.h"
#include "kernfit/errors.h"
#include "measure/compile/cubin.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit;
  static const Target target = find_target("h100");
  try {
    for (const KernelResources& kernel : read_cubin({data, size}).kernels)
      check_launch({.block = {256, 1, 1}}, kernel, target);
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
