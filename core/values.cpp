// The names of the shared values in include/kernfit. Logs, JSON and the protocol carry them, so they are
// fixed.

#include <array>

#include "core/text.h"
#include "kernfit/config.h"
#include "kernfit/dtype.h"
#include "kernfit/measurement.h"
#include "kernfit/verdict.h"

namespace kernfit {

std::string_view to_string(DType dtype) {
  constexpr std::array kNames = {"f32", "tf32", "f16", "bf16", "i32", "u32",  "i8", "u8",
                                 "i16", "u16",  "i64", "u64",  "f64", "bool", "fp8"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

DType parse_dtype(std::string_view text) {
  const std::string key = name_key(text);
  if (key == "f32" || key == "fp32" || key == "float32" || key == "float") return DType::F32;
  if (key == "tf32") return DType::Tf32;
  if (key == "f16" || key == "fp16" || key == "float16" || key == "half") return DType::F16;
  if (key == "bf16" || key == "bfloat16") return DType::Bf16;
  if (key == "int8" || key == "i8") return DType::I8;
  if (key == "fp8" || key == "f8" || key == "e4m3") return DType::F8;
  throw input_error("unknown dtype '{}'; choose from f32, tf32, f16, bf16, int8, fp8", printable(text));
}

std::string_view to_string(Verdict verdict) {
  constexpr std::array kNames = {"valid",      "resource_overflow", "host_side_access", "missing_bind",
                                 "constraint", "unsupported",       "compile_error",    "wrong_result",
                                 "timeout",    "device_fault"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::string_view to_string(Resource resource) {
  constexpr std::array kNames = {"registers", "shared_memory",   "threads",    "block_dim", "grid_dim",
                                 "stack",     "constant_memory", "parameters", "cluster",   "device_memory"};
  return kNames.at(static_cast<std::size_t>(resource));
}

std::string_view to_string(Mode mode) {
  constexpr std::array kNames = {"measured", "replayed", "predicted"};
  return kNames.at(static_cast<std::size_t>(mode));
}

Rejection reject(Verdict verdict, std::string message, std::string fix) {
  return {{Finding{.verdict = verdict, .message = std::move(message), .fix = std::move(fix)}}};
}

std::string to_string(const Config& config) {
  std::vector<std::string> words;
  for (const auto& [name, value] : config) {
    const std::string text = std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
    if (name == "family") {
      words.insert(words.begin(), text);
    } else {
      words.push_back(fmt::format("{}={}", name, text));
    }
  }
  return joined(words, " ");
}

}  // namespace kernfit
