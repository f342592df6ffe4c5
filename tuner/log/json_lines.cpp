#include "tuner/log/json_lines.h"

#include "core/files.h"
#include "core/text.h"

namespace kernfit {
namespace {

constexpr std::size_t kLongestLine = std::size_t{64} << 20;

Json object_in(std::string_view line) {
  if (line.starts_with("\x1f\x8b")) throw InputError("the file is compressed; unpack it with gunzip");
  try {
    Json json = parse_json(line);
    if (json.is_object()) return json;
  } catch (const std::exception&) {
    if (line.starts_with('{')) throw InputError("the record is cut short or damaged");
  }
  throw InputError("this is not a kernfit log, nor a log in text, which has a JSON object on each line");
}

}  // namespace

void read_json_lines(const std::filesystem::path& path,
                     const std::function<bool(const Json&, std::int64_t)>& visit) {
  std::int64_t number = 1;
  const auto refusal = [&](std::string_view cause) {
    const std::string line = cause.starts_with("cannot read") ? "" : fmt::format(":{}", number);
    return input_error("{}{}: {}", path.string(), line, cause);
  };
  try {
    read_lines(path, kLongestLine, [&](std::string_view line) {
      // This also takes off the byte-order marks that concatenated files keep.
      line = trim(line);
      const bool goes_on = line.empty() || line.starts_with('#') || visit(object_in(line), number);
      ++number;
      return goes_on;
    });
  } catch (const EnvironmentError&) {
    throw;
  } catch (const InputError& error) {
    throw refusal(error.what());
  } catch (const std::exception& error) {
    // Boost adds where in its own sources it threw.
    const std::string_view cause = error.what();
    throw refusal(fmt::format("a value is missing or has the wrong form ({})",
                              printable(cause.substr(0, cause.find(" [")))));
  }
}

void require_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (!object.as_object().contains(key)) throw input_error("the record has no '{}'", key);
  }
}

}  // namespace kernfit
