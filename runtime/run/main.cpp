// `kernfit run BUNDLE` for boards: it needs only the driver.

#include <fmt/format.h>
#include <getopt.h>

#include <algorithm>
#include <array>

#include "core/npy.h"
#include "core/text.h"
#include "kernfit/errors.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {
namespace {

constexpr std::string_view kUsage =
    "Usage: kernfit-run BUNDLE [--input NAME=FILE.npy]... [--output DIR] [--bench] [--device N] [--json]";

[[noreturn]] void refuse_flag(std::string_view typed, std::span<const option> flags) {
  std::vector<std::string> known;
  for (const option& flag : flags) {
    if (flag.name != nullptr) known.push_back(fmt::format("--{}", flag.name));
  }
  throw InputError(fmt::format("unknown flag '{}'; {}\n{}", printable(typed),
                               suggest(typed.substr(0, typed.find('=')), known), kUsage));
}

void run(int count, char** words) {
  constexpr std::array<option, 8> kFlags = {{{"input", required_argument, nullptr, 'i'},
                                             {"output", required_argument, nullptr, 'o'},
                                             {"device", required_argument, nullptr, 'd'},
                                             {"bench", no_argument, nullptr, 'b'},
                                             {"json", no_argument, nullptr, 'j'},
                                             {"help", no_argument, nullptr, 'h'},
                                             {"version", no_argument, nullptr, 'v'},
                                             {}}};
  RunOptions options;
  std::vector<std::string> inputs;
  for (int flag = 0; (flag = getopt_long(count, words, ":h", kFlags.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'i': inputs.emplace_back(optarg); break;
      case 'o': options.output = optarg; break;
      case 'd':
        options.device =
            static_cast<int>(std::clamp<std::int64_t>(parse_integer(optarg).value_or(-1), -1, INT32_MAX));
        break;
      case 'b': options.bench = true; break;
      case 'j': options.json = true; break;
      case 'h': fmt::print("{}\n", kUsage); return;
      case 'v': fmt::print("kernfit-run {}\n", KERNFIT_VERSION); return;
      case ':': throw InputError(fmt::format("{} needs a value", words[optind - 1]));
      default: refuse_flag(words[optind - 1], kFlags);
    }
  }
  if (options.device < 0) throw InputError("--device takes a number from 0 on");
  if (optind + 1 != count) throw InputError(fmt::format("name one bundle\n{}", kUsage));
  Bundle bundle = read_bundle(words[optind]);
  Tensors given = read_inputs(inputs, input_names(bundle), read_npy);
  run_on_gpu(std::move(bundle), std::move(given), options);
}

}  // namespace
}  // namespace kernfit::cli

int main(int count, char** words) {
  try {
    kernfit::cli::run(count, words);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernfit-run: %s\n", error.what());
    return dynamic_cast<const kernfit::InputError*>(&error) != nullptr ? 2 : 3;
  }
}
