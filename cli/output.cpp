#include "cli/output.h"

namespace kernfit::cli {

JsonObject record_json(const Record& record) {
  const Context& context = record.context;
  JsonObject json{{"workload", context.workload},
                  {"target", context.target},
                  {"mode", to_string(context.mode)},
                  {"verdict", to_string(record.verdict())},
                  {"time_us", nullptr},
                  {"config", to_json(record.config)},
                  {"confirmed", record.confirmed},
                  {"device", context.device},
                  {"toolchain", context.toolchain},
                  {"source_hash", record.source_hash},
                  {"created", record.created}};
  if (const auto* measurement = std::get_if<Measurement>(&record.outcome)) {
    json["time_us"] = measurement->time_us;
    if (context.mode == Mode::Measured) json["spread_us"] = measurement->spread_us;
  } else {
    json["findings"] = to_json(std::get<Rejection>(record.outcome).findings);
  }
  return json;
}

}  // namespace kernfit::cli
