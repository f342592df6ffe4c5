// Links: kernfit_verify

#include "core/text.h"
#include "verify/project/nvcc_flags.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit;
  const std::string_view text(data, size);
  // An options file would be read from this machine.
  if (contains(text, "@") || contains(text, "-opt")) return -1;
  try {
    const auto words = mapped(split_words(text), [](std::string_view word) { return std::string(word); });
    const BuildFlags flags = read_nvcc_flags(words, "");
    // nvcc hands these to a shell.
    for (const std::string& flag : flags.front_end) {
      if (flag.find_first_of(" $`'\"\\;&|<>") != std::string::npos) __builtin_trap();
    }
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
