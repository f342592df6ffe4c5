// Links: kernfit_verify

#include "verify/binds.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit;
  const PtxModule module({data, size});
  for (const std::string& name : module.kernel_names()) {
    Verification result{.symbol = name};
    check_binds(module, module.kernel(name), {.grid = {2, 2, 2}, .block = {2, 2, 2}}, result);
  }
  return 0;
}
