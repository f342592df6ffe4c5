#include "interop/user_kernel/export.h"

#include <algorithm>
#include <set>

#include "core/json.h"
#include "core/text.h"
#include "interop/t1/kernel_source.h"
#include "interop/t1/parameters.h"
#include "interop/t1/recording.h"
#include "interop/user_kernel/t1_kernel.h"

namespace kernfit {
namespace {

JsonObject result_json(const Record& record) {
  JsonArray measurements;
  JsonArray runtimes;
  if (const std::optional<double> time_us = record.time_us()) {
    measurements.push_back(JsonObject{{"name", "time"}, {"value", *time_us / 1e3}, {"unit", "milliseconds"}});
    runtimes.push_back(*time_us / 1e3);
  }
  JsonObject json{{"timestamp", record.created},
                  {"configuration", to_json(record.config)},
                  {"times", JsonObject{{"runtimes", runtimes}}},
                  {"invalidity", t1::invalidity_of(record.verdict())},
                  {"correctness", record.time_us() ? 1 : 0},
                  {"measurements", measurements},
                  {"objectives", JsonArray{"time"}},
                  {"verdict", to_string(record.verdict())}};
  if (const auto* rejection = std::get_if<Rejection>(&record.outcome))
    json["message"] = rejection->findings.front().message;
  return json;
}

/// A log may come from anyone, so its text must not leave a comment or a define's line.
std::string on_one_line(std::string text) {
  std::ranges::replace_if(
      text,
      [](unsigned char letter) { return letter < ' ' || letter == '\\' || letter == '*' || letter == '?'; },
      '_');
  return text;
}

}  // namespace

std::vector<Record> of_one_problem(std::vector<Record> records) {
  if (records.empty()) throw InputError("the log holds nothing to export that matches");
  const Mode best =
      std::ranges::min(records, {}, [](const Record& record) { return record.context.mode; }).context.mode;
  std::erase_if(records, [&](const Record& record) { return record.context.mode != best; });
  std::set<std::string> contexts;
  for (const Record& record : records) {
    contexts.insert(fmt::format("\n  {} on {} ({})", record.context.workload, record.context.target,
                                printable(record.context.device)));
  }
  // Several toolchains, or replays with several seeds, may have tried one config.
  std::set<Config> seen;
  std::erase_if(records, [&](const Record& record) { return !seen.insert(record.config).second; });
  if (contexts.size() == 1) return records;
  throw input_error(
      "this format holds one workload on one device; choose with --workload, --target and --tuned-on "
      "among:{}",
      fmt::join(contexts, ""));
}

std::string t4_results(const std::vector<Record>& records) {
  const Context& context = records.front().context;
  const JsonObject metadata{
      {"timeunit", "milliseconds"},
      {"mode", to_string(context.mode)},
      {"workload", context.workload},
      {"environment", JsonObject{{"device_query", JsonObject{{"name", context.device}}}}}};
  std::vector<std::string> lines(records.size());
  std::ranges::transform(records, lines.begin(),
                         [](const Record& record) { return json_text(result_json(record)); });
  return fmt::format("{{\"schema_version\": \"1.0.0\", \"metadata\": {}, \"results\": [\n{}\n]}}\n",
                     json_text(metadata), fmt::join(lines, ",\n"));
}

std::string defines_header(const Record& winner) {
  const Context& context = winner.context;
  if (!is_user_kernel(context.workload))
    throw input_error(
        "{} is not a user kernel, and reads no defines; 'kernfit show --cuda' prints its source",
        printable(context.workload));
  for (const auto& [name, value] : winner.config) {
    if (!t1::is_identifier(name) || !t1::is_macro_text(t1::macro_text(value)))
      throw input_error("the winner's parameter '{}' cannot be written as a define", printable(name));
  }
  return fmt::format(
      "/* {} */\n#pragma once\n\n{}",
      on_one_line(fmt::format("The best config of {}: {} {:.4g} us ({}).", context.workload,
                              to_string(context.mode), winner.time_us().value_or(0), context.device)),
      t1::define_lines(winner.config));
}

}  // namespace kernfit
