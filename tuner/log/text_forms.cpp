#include "tuner/log/text_forms.h"

#include <openssl/evp.h>

#include <cmath>

#include "core/hash.h"
#include "core/text.h"
#include "tuner/log/json_lines.h"

namespace kernfit {
namespace {

constexpr std::string_view kVersionKey = "kernfit_log";
constexpr std::int64_t kVersion = 1;

/// Base64 either way: `code` is EVP_EncodeBlock or EVP_DecodeBlock. Empty for invalid input.
std::string recoded(std::string_view input, int (*code)(unsigned char*, const unsigned char*, int)) {
  std::string output(input.size() / 3 * 4 + 8, '\0');
  const int size = code(reinterpret_cast<unsigned char*>(output.data()),
                        reinterpret_cast<const unsigned char*>(input.data()), static_cast<int>(input.size()));
  output.resize(static_cast<std::size_t>(std::max(size, 0)));
  return output;
}

std::string from_base64(std::string_view text) {
  const std::string bytes = recoded(text, EVP_DecodeBlock);
  const std::size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  return bytes.substr(0, bytes.size() - std::min(padding, bytes.size()));
}

/// Made from the texts as json_text writes them, so that it survives a tool that reformats the line.
std::string checksum_of(const Json& kernel) {
  return digest({json_text(kernel.at("schedule")), json_text(kernel.at("plan")),
                 json_text(kernel.at("source")), text_at(kernel, "cubin")});
}

Json kernel_json(const StoredKernel& kernel) {
  Json json = JsonObject{{"schedule", kernel.schedule},
                         {"plan", json_text(to_json(kernel.plan))},
                         {"source", kernel.source},
                         {"cubin", recoded(kernel.cubin, EVP_EncodeBlock)}};
  const std::string checksum = checksum_of(json);
  json.as_object()["checksum"] = checksum;
  return json;
}

StoredKernel kernel_from(const Json& json) {
  require_keys(json, {"schedule", "plan", "source", "cubin", "checksum"});
  if (checksum_of(json) != text_at(json, "checksum"))
    throw InputError("the kernel was altered or damaged: it does not match its checksum");
  return {text_at(json, "schedule"), plan_from_json(parse_json(text_at(json, "plan"))),
          text_at(json, "source"), from_base64(text_at(json, "cubin"))};
}

Outcome<Measurement> outcome_from(const Json& line) {
  if (text_at(line, "verdict") != to_string(Verdict::Valid)) {
    require_keys(line, {"findings"});
    Rejection rejection{findings_from_json(line.at("findings"))};
    if (rejection.findings.empty() || to_string(rejection.verdict()) != text_at(line, "verdict"))
      throw InputError("the record's verdict is not that of its first finding");
    return rejection;
  }
  require_keys(line, {"time_us", "spread_us", "replays", "control_us", "scale", "board"});
  Measurement time{number_at(line, "time_us"),    number_at(line, "spread_us"), integer_at(line, "replays"),
                   number_at(line, "control_us"), number_at(line, "scale"),     text_at(line, "board")};
  if (time.time_us <= 0 || !std::isfinite(time.time_us))
    throw InputError("a valid record's 'time_us' must be above 0");
  return time;
}

/// A spreadsheet would run text that begins like a formula.
std::string csv_text(std::string_view text) {
  std::string cell = "\"";
  const std::string_view start = trim(text).substr(0, 1);
  if (start.find_first_of("=+-@") == 0 || text.find_first_of("\t\r") == 0) cell += '\'';
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace

std::string json_line(const WholeRecord& whole) {
  const auto& [record, kernel] = whole;
  const Context& context = record.context;
  JsonObject line{{kVersionKey, kVersion},
                  {"workload", context.workload},
                  {"target", context.target},
                  {"device", context.device},
                  {"toolchain", context.toolchain},
                  {"mode", to_string(context.mode)},
                  {"source_hash", record.source_hash},
                  {"config", to_json(record.config)},
                  {"verdict", to_string(record.verdict())}};
  if (const auto* time = std::get_if<Measurement>(&record.outcome)) {
    line.insert({{"time_us", time->time_us},
                 {"spread_us", time->spread_us},
                 {"replays", time->replays},
                 {"control_us", time->control_us},
                 {"scale", time->scale},
                 {"board", time->board}});
  } else {
    line["findings"] = to_json(std::get<Rejection>(record.outcome).findings);
  }
  line.insert({{"confirmed", record.confirmed},
               {"created", record.created},
               {"updated", record.updated},
               {"core_workload", context.core_workload}});
  if (kernel) line["kernel"] = kernel_json(*kernel);
  return json_text(Json(std::move(line))) + '\n';
}

std::string json_line(const Start& start) {
  return json_text(JsonObject{{kVersionKey, kVersion},
                              {"workload", start.workload},
                              {"start", to_json(start.tiling)},
                              {"their_us", start.their_us},
                              {"core_workload", start.core_workload}}) +
         '\n';
}

bool is_log_line(const Json& line) { return line.as_object().contains(kVersionKey); }

std::variant<WholeRecord, Start> read_log_line(const Json& line) {
  if (!is_log_line(line))
    throw InputError("this is no record of kernfit's, such as 'kernfit log export' writes");
  if (const std::int64_t version = integer_at(line, kVersionKey); version != kVersion) {
    throw input_error("the record has log format {}, and this kernfit reads up to {}; update kernfit",
                      version, kVersion);
  }
  require_keys(line, {"workload", "core_workload"});
  if (line.as_object().contains("start")) {
    return Start{text_at(line, "workload"), text_at(line, "core_workload"),
                 config_from_json(line.at("start")), number_at(line, "their_us")};
  }
  require_keys(line, {"target", "device", "toolchain", "mode", "source_hash", "config", "verdict",
                      "confirmed", "created", "updated"});
  WholeRecord whole{{.context = {text_at(line, "workload"), text_at(line, "core_workload"),
                                 text_at(line, "target"), text_at(line, "device"), text_at(line, "toolchain"),
                                 enum_named(text_at(line, "mode"), Mode::Predicted)},
                     .source_hash = text_at(line, "source_hash"),
                     .config = config_from_json(line.at("config")),
                     .outcome = outcome_from(line),
                     .confirmed = line.at("confirmed").as_bool(),
                     .created = text_at(line, "created"),
                     .updated = text_at(line, "updated")}};
  if (const Json* kernel = line.as_object().if_contains("kernel")) whole.kernel = kernel_from(*kernel);
  return whole;
}

std::string csv_heading() {
  return "workload,target,device,toolchain,mode,verdict,time_us,spread_us,confirmed,config,message,board,"
         "created,source_hash\r\n";
}

std::string csv_line(const Record& record) {
  const Context& context = record.context;
  const auto* time = std::get_if<Measurement>(&record.outcome);
  const bool measured = time != nullptr && context.mode == Mode::Measured;
  return fmt::format(
      "{},{},{},{},{},{},{},{},{},{},{},{},{},{}\r\n", csv_text(context.workload), csv_text(context.target),
      csv_text(context.device), csv_text(context.toolchain), to_string(context.mode),
      to_string(record.verdict()), time != nullptr ? fmt::to_string(time->time_us) : "",
      measured ? fmt::to_string(time->spread_us) : "", record.confirmed, csv_text(to_string(record.config)),
      time != nullptr ? "" : csv_text(std::get<Rejection>(record.outcome).findings.front().message),
      measured ? csv_text(time->board) : "", csv_text(record.created), csv_text(record.source_hash));
}

}  // namespace kernfit
