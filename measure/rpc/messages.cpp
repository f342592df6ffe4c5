#include "measure/rpc/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace kernfit {
namespace {

struct Feature {
  std::string_view name;
  bool (*is_needed)(const Plan&);
};

constexpr std::array<Feature, 2> kFeatures = {{
    {"maps", [](const Plan& plan) { return !plan.maps.empty(); }},
    {"mix",
     [](const Plan& plan) {
       return std::ranges::any_of(plan.buffers, [](const Buffer& buffer) {
         return buffer.packing && !buffer.packing->transform.empty();
       });
     }},
}};

}  // namespace

std::string unique_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

void require_same_protocol(const Message& hello) {
  const Json* protocol = hello.head.as_object().if_contains("protocol");
  if (protocol != nullptr && *protocol == kProtocolVersion) return;
  throw EnvironmentError(fmt::format(
      "one end speaks protocol {} and the other protocol {}; install the same release of kernfit on both",
      protocol != nullptr && protocol->is_int64() ? std::to_string(protocol->as_int64()) : "unknown",
      kProtocolVersion));
}

std::vector<std::string> known_features() {
  std::vector<std::string> names(kFeatures.size());
  std::ranges::transform(kFeatures, names.begin(), &Feature::name);
  return names;
}

std::vector<std::string> features_of(const Message& hello) {
  std::vector<std::string> names;
  if (!hello.has("features")) return names;
  for (const Json& name : hello.head.at("features").as_array()) names.emplace_back(name.as_string());
  return names;
}

std::optional<Rejection> lack_of_features(const Plan& plan, const std::vector<std::string>& features) {
  for (const auto& [name, is_needed] : kFeatures) {
    if (!is_needed(plan) || std::ranges::count(features, name) > 0) continue;
    return reject(Verdict::Unsupported,
                  fmt::format("the board's server is too old for a plan with '{}'", name),
                  "update kernfit-server on the board");
  }
  return std::nullopt;
}

Message request_with(std::string_view type, Seconds limit, const Binary& binary) {
  Message request = request_of(type, limit);
  request.head.as_object().insert(
      {{"cubin_bytes", binary.cubin.size()}, {"source_bytes", binary.source.size()}});
  request.bytes = binary.cubin + binary.source;
  return request;
}

Binary binary_of(const Message& request) {
  const auto cubin_bytes = request.head.at("cubin_bytes").to_number<std::size_t>();
  return {request.bytes.substr(cubin_bytes, request.head.at("source_bytes").to_number<std::size_t>()),
          request.bytes.substr(0, cubin_bytes)};
}

void attach(const Check& check, Message& request) {
  JsonArray contents;
  for (const auto& [buffer, bytes] : check.contents) {
    contents.push_back(
        JsonObject{{"buffer", buffer}, {"offset", request.bytes.size()}, {"bytes", bytes.size()}});
    request.bytes += bytes;
  }
  request.head.as_object().insert({{"check", to_json(check)}, {"contents", contents}});
}

Check check_of(const Message& request) {
  Check check = check_from_json(request.head.at("check"));
  for (const Json& part : request.head.at("contents").as_array()) {
    check.contents[text_at(part, "buffer")] = request.bytes.substr(part.at("offset").to_number<std::size_t>(),
                                                                   part.at("bytes").to_number<std::size_t>());
  }
  return check;
}

Json to_json(const DeviceReport& report) {
  JsonObject properties;
  for (const auto& [name, value] : report.properties) properties[name] = value;
  return {
      {"name", report.name}, {"driver_version", report.driver_version}, {"free_memory", report.free_memory},
      {"uuid", report.uuid}, {"gpu_count", report.gpu_count},           {"properties", properties}};
}

DeviceReport device_report_from_json(const Json& json) {
  DeviceReport report{
      text_at(json, "name"), integer_at(json, "driver_version"), {}, integer_at(json, "free_memory"),
      text_at(json, "uuid"), integer_at(json, "gpu_count")};
  for (const auto& property : json.at("properties").as_object()) {
    report.properties[property.key()] = property.value().to_number<std::int64_t>();
  }
  return report;
}

Json to_json(const ServerReport& report) {
  return {{"version", report.version},
          {"instance", report.instance},
          {"gpu", report.gpu},
          {"gpus", to_json(report.gpus)},
          {"nvrtc_version", report.nvrtc_version},
          {"compilers", report.compilers}};
}

ServerReport server_report_from_json(const Json& json) {
  return {text_at(json, "version"),          text_at(json, "instance"),
          integer_at(json, "gpu"),           numbers_from_json<std::int64_t>(json.at("gpus")),
          integer_at(json, "nvrtc_version"), integer_at(json, "compilers")};
}

Json to_json(const Timing& timing) {
  return {{"repeats", timing.repeats},
          {"replays", timing.replays},
          {"replay_us", timing.replay_us},
          {"most_replays", timing.most_replays},
          {"give_up_us", timing.give_up_us}};
}

Timing timing_from_json(const Json& json) {
  return {integer_at(json, "repeats"), integer_at(json, "replays"), number_at(json, "replay_us"),
          integer_at(json, "most_replays"), number_at(json, "give_up_us")};
}

Json to_json(const Measurement& measurement) {
  return JsonObject{{"time_us", measurement.time_us},
                    {"spread_us", measurement.spread_us},
                    {"replays", measurement.replays},
                    {"control_us", measurement.control_us}};
}

Measurement measurement_from_json(const Json& json) {
  return {number_at(json, "time_us"), number_at(json, "spread_us"), integer_at(json, "replays"),
          number_at(json, "control_us")};
}

}  // namespace kernfit
