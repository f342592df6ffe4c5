#include "interop/onnxruntime/options.h"

#include <algorithm>

#include "core/text.h"
#include "core/typing.h"
#include "kernfit/dtype.h"

namespace kernfit::ort {
namespace {

/// As for `kernfit run --emulate`.
constexpr const char* kEmulatedTarget = "sm_86";

const std::vector<std::string> kKeys = {"dtype",   "accumulate", "nms_boxes", "batch",
                                        "shape",   "log",        "time",      "allow_untuned",
                                        "emulate", "target",     "nvrtc",     "device_id"};

[[noreturn]] void refuse(std::string_view key, std::string_view wanted, std::string_view value) {
  throw input_error("the option {} takes {}, not '{}'", key, wanted, printable(value));
}

bool switch_of(std::string_view key, std::string_view value) {
  const std::string word = lower_case(value);
  if (word != "0" && word != "1" && word != "false" && word != "true") refuse(key, "0 or 1", value);
  return word == "1" || word == "true";
}

double seconds_of(std::string_view value) {
  const std::size_t unit = std::string_view("smh").find(value.empty() ? ' ' : value.back());
  const bool has_unit = unit != std::string_view::npos;
  const double number = parse_number(value.substr(0, value.size() - (has_unit ? 1 : 0))).value_or(0);
  if (number <= 0) refuse("time", "a time such as 90s or 5m", value);
  return has_unit ? number * std::array{1, 60, 3600}.at(unit) : number;
}

bool is_range(const Range& range) {
  return range.first >= 1 && range.second >= range.first && range.second <= INT32_MAX;
}

/// `a=1x3,b=1..8x3`, or with trtexec's colons.
std::map<std::string, std::vector<Range>> shapes_of(std::string_view value) {
  std::map<std::string, std::vector<Range>> shapes;
  for (const std::string_view entry : split(value, ',')) {
    const std::size_t end = entry.rfind(contains(entry, "=") ? '=' : ':');
    const auto ranges = parse_ranges(end == std::string_view::npos ? "" : entry.substr(end + 1));
    if (ranges.empty() || !std::ranges::all_of(ranges, is_range))
      refuse("shape", "shapes such as ids=1..8x1..512,image=1x3x224x224", value);
    shapes[std::string(trim(entry.substr(0, end)))] = ranges;
  }
  return shapes;
}

std::map<std::string, std::string> entries_of(const OrtSessionOptions* session) {
  const Owned<OrtKeyValuePairs> pairs(get<OrtKeyValuePairs*>(api().GetSessionOptionsConfigEntries, session),
                                      api().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  api().GetKeyValuePairs(pairs.get(), &keys, &values, &count);
  std::map<std::string, std::string> entries;
  for (std::size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
  return entries;
}

}  // namespace

Options::Options(const OrtSessionOptions* session, int device) {
  std::map<std::string, std::string> entries = entries_of(session);
  const std::string prefix = "ep." + lower_case(kProviderName) + ".";
  for (const auto& [key, value] : entries) {
    if (key.starts_with(prefix)) take(key.substr(prefix.size()), value);
  }
  if (const auto id = entries.find(prefix + "device_id");
      id != entries.end() && parse_integer(id->second) != device)
    refuse("device_id", fmt::format("the number of the session's device, {}", device), id->second);
  if (emulate && tuning_seconds)
    throw InputError("give the option emulate or time, not both: the emulator gives results, never times");
  if (emulate && !entries.contains(prefix + "target"))
    build_flags.push_back(fmt::format("--target={}", kEmulatedTarget));
  if (!emulate) build_flags.push_back(fmt::format("--device={}", device));

  may_compile = entries["session.disable_model_compile"] != "1";
  writes_context = entries["ep.context_enable"] == "1";
  embeds_context = entries["ep.context_embed_mode"] == "1";
  context_path = entries["ep.context_file_path"];
  context_prefix = entries["ep.context_node_name_prefix"];
}

// The command's refusal of a flag would look like its refusal of a model, so the model's flags are checked
// here.
void Options::take(const std::string& key, const std::string& value) {
  if (std::ranges::count(kKeys, key) == 0)
    throw input_error("unknown option '{}'; {}", printable(key), suggest(key, kKeys));
  if (key == "dtype") {
    if (size_of(blaming("the option dtype", [&] { return parse_dtype(value); })) == 1)
      throw InputError(
          "the provider does not calibrate int8 or fp8; give it the model that 'kernfit tune --save-qdq' "
          "writes");
    model_flags.push_back("--dtype=" + value);
  } else if (key == "accumulate") {
    if (value != "f16" && value != "f32") refuse(key, "f16 or f32", value);
    model_flags.push_back("--accumulate=" + value);
  } else if (key == "nms_boxes") {
    if (!is_range({1, parse_integer(value).value_or(0)})) refuse(key, "a number from 1 on", value);
    model_flags.push_back("--nms-boxes=" + value);
  } else if (key == "batch") {
    batch = parse_range(value);
    if (!is_range(*batch)) refuse(key, "a size, or a range such as 1..32", value);
  } else if (key == "shape") {
    shapes = shapes_of(value);
  } else if (key == "time") {
    tuning_seconds = seconds_of(value);
  } else if (key == "allow_untuned") {
    allow_untuned = switch_of(key, value);
  } else if (key == "emulate") {
    emulate = switch_of(key, value);
  } else if (key != "device_id") {
    build_flags.push_back(fmt::format("--{}={}", key, value));
  }
}

}  // namespace kernfit::ort
