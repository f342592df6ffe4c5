#include "measure/rpc/messages.h"

namespace kernfit {

Message request_with(std::string_view type, const Binary& binary) {
  return {JsonObject{{"type", type}, {"source", binary.source}}, binary.cubin};
}

Binary binary_of(const Message& request) { return {text_at(request.head, "source"), request.bytes}; }

Json to_json(const DeviceReport& report) {
  JsonObject properties;
  for (const auto& [name, value] : report.properties) properties[name] = value;
  return {{"name", report.name}, {"driver_version", report.driver_version}, {"properties", properties}};
}

DeviceReport device_report_from_json(const Json& json) {
  DeviceReport report{text_at(json, "name"), integer_at(json, "driver_version")};
  for (const auto& property : json.at("properties").as_object()) {
    report.properties[property.key()] = property.value().to_number<std::int64_t>();
  }
  return report;
}

Json to_json(const Timing& timing) {
  return {{"repeats", timing.repeats}, {"replays", timing.replays}, {"replay_us", timing.replay_us}};
}

Timing timing_from_json(const Json& json) {
  return {integer_at(json, "repeats"), integer_at(json, "replays"), number_at(json, "replay_us")};
}

Json to_json(const Measurement& measurement) {
  return JsonObject{{"time_us", measurement.time_us}, {"spread_us", measurement.spread_us}};
}

Measurement measurement_from_json(const Json& json) {
  return {number_at(json, "time_us"), number_at(json, "spread_us")};
}

}  // namespace kernfit
