#include "interop/autotvm/autotvm_log.h"

#include <numeric>

#include "core/text.h"
#include "tuner/log/json_lines.h"

namespace kernfit {
namespace {

bool is_tvms(const Json& line) {
  const JsonObject& keys = line.as_object();
  return keys.contains("input") || keys.contains("i");
}

bool is_version(const Json& version, double wanted) {
  return version.is_number() && std::abs(version.to_number<double>() - wanted) < 1e-9;
}

Json knobs_of(const Json& entities) {
  JsonObject knobs;
  for (const Json& entity : entities.as_array()) knobs[entity.at(0).as_string()] = entity.at(2);
  return knobs;
}

std::optional<double> time_of(const Json& result) {
  if (result.at(1).to_number<std::int64_t>() != 0) return std::nullopt;
  const std::vector<double> seconds = numbers_from_json<double>(result.at(0));
  if (seconds.empty()) return std::nullopt;
  return 1e6 * std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size());
}

AutoTvmRecord record_of(const Json& line) {
  if (!is_tvms(line)) throw InputError("this is no record of AutoTVM's");
  const bool is_old = !line.as_object().contains("input");
  const char* version_key = is_old ? "v" : "version";
  is_old ? require_keys(line, {"r", "v"}) : require_keys(line, {"config", "result", "version"});
  if (!is_version(line.at(version_key), is_old ? 0.1 : 0.2))
    throw input_error(
        "the record has version {}; kernfit reads AutoTVM's 0.1 and 0.2, and not the auto-scheduler's logs",
        printable(json_text(line.at(version_key))));
  const JsonArray& input = line.at(is_old ? "i" : "input").as_array();
  const Json& config = is_old ? input.at(input.size() - 1) : line.at("config");
  AutoTvmRecord record{.target = std::string(input.at(0).as_string()),
                       .template_name = std::string(input.at(1).as_string()),
                       .knobs = knobs_of(config.at(is_old ? "e" : "entity")),
                       .time_us = time_of(line.at(is_old ? "r" : "result"))};
  // Version 0.1 names the algorithm apart from the operator.
  const Json* algorithm = config.as_object().if_contains("t");
  if (algorithm != nullptr && algorithm->is_string() && !algorithm->as_string().empty())
    record.template_name += "." + std::string(algorithm->as_string());
  apply_template(input.at(2).as_array(), record);
  return record;
}

}  // namespace

bool is_autotvm_log(const std::filesystem::path& path) {
  bool found = false;
  read_json_lines(path, [&](const Json& line, std::int64_t /*number*/) {
    found = is_tvms(line);
    return false;
  });
  return found;
}

void read_autotvm_log(const std::filesystem::path& path,
                      const std::function<void(const AutoTvmRecord&)>& visit) {
  read_json_lines(path, [&](const Json& line, std::int64_t number) {
    AutoTvmRecord record = record_of(line);
    record.line = number;
    visit(record);
    return true;
  });
}

}  // namespace kernfit
