// Links: kernfit_verify

#include "kernfit/errors.h"
#include "verify/binary/containers.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit;
  try {
    visit_code("input", {data, size}, [](const FoundCode& found) {
      for (const Image& image : found.fatbin.images) static_cast<void>(image.unpack());
    });
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
