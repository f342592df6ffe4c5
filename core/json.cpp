#include "core/json.h"

namespace kernfit {
namespace {

constexpr std::array<std::string_view, 5> kRoleNames = {"input", "output", "packed", "scratch", "zeroed"};

DType dtype_at(const Json& json) { return enum_named(text_at(json, "dtype"), DType::Bool); }

template <class Value>
Value value_or(const Json& object, std::string_view key, const Value& absent) {
  const Json* found = object.as_object().if_contains(key);
  if constexpr (std::is_arithmetic_v<Value>) {
    return found != nullptr ? found->to_number<Value>() : absent;
  } else {
    return found != nullptr ? Value(found->as_string()) : absent;
  }
}

JsonObject tolerance_json(const Tolerance& tolerance) {
  return {{"absolute", tolerance.absolute},
          {"relative", tolerance.relative},
          {"of_typical", tolerance.of_typical},
          {"total", tolerance.total}};
}

Tolerance tolerance_from_json(const Json& json) {
  return {json.at("absolute").to_number<float>(), json.at("relative").to_number<float>(),
          value_or(json, "of_typical", 0.0F), value_or(json, "total", 0.0F)};
}

Json buffer_json(const Buffer& buffer) {
  JsonObject json{{"name", buffer.name},
                  {"role", kRoleNames.at(static_cast<std::size_t>(buffer.role))},
                  {"dtype", to_string(buffer.dtype)},
                  {"shape", to_json(buffer.shape)}};
  if (!buffer.starts_as.empty()) json["starts_as"] = buffer.starts_as;
  if (!buffer.variable.empty()) json["variable"] = buffer.variable;
  if (buffer.packing) {
    JsonArray dims;
    for (const Packing::Dim& dim : buffer.packing->dims) {
      dims.push_back(JsonObject{{"axis", dim.axis}, {"step", dim.step}, {"extent", dim.extent}});
    }
    json["packing"] = {
        {"source", buffer.packing->source}, {"view", to_json(buffer.packing->view)}, {"dims", dims}};
    if (!buffer.packing->transform.empty()) {
      json["packing"].as_object().insert(
          {{"mix", to_json(buffer.packing->transform)}, {"mixed_axis", buffer.packing->transform_axis}});
    }
  }
  return json;
}

Buffer buffer_from_json(const Json& json) {
  const auto* role = std::ranges::find(kRoleNames, text_at(json, "role"));
  if (role == kRoleNames.end()) throw std::invalid_argument("unknown buffer role");
  Buffer buffer{.name = text_at(json, "name"),
                .role = static_cast<BufferRole>(role - kRoleNames.begin()),
                .dtype = dtype_at(json),
                .shape = numbers_from_json<std::int64_t>(json.at("shape")),
                .starts_as = value_or(json, "starts_as", std::string()),
                .variable = value_or(json, "variable", std::string())};
  if (const Json* packing = json.as_object().if_contains("packing")) {
    buffer.packing = {text_at(*packing, "source"), numbers_from_json<std::int64_t>(packing->at("view")), {}};
    for (const Json& dim : packing->at("dims").as_array()) {
      buffer.packing->dims.push_back(
          {integer_at(dim, "axis"), integer_at(dim, "step"), integer_at(dim, "extent")});
    }
    if (const Json* transform = packing->as_object().if_contains("mix")) {
      buffer.packing->transform = numbers_from_json<double>(*transform);
      buffer.packing->transform_axis = integer_at(*packing, "mixed_axis");
    }
  }
  return buffer;
}

Json launch_json(const Launch& launch, const Plan& plan) {
  JsonArray arguments;
  for (const std::string& name : launch.arguments) {
    const char* kind = plan.map(name) != nullptr ? "map" : "buffer";
    arguments.push_back(JsonObject{{plan.scalar(name) != nullptr ? "scalar" : kind, name}});
  }
  JsonObject json{{"kernel", launch.kernel},
                  {"grid", JsonArray(launch.grid.begin(), launch.grid.end())},
                  {"block", JsonArray(launch.block.begin(), launch.block.end())},
                  {"dynamic_shared", launch.dynamic_shared},
                  {"arguments", arguments}};
  if (launch.starts_early) json["starts_early"] = true;
  return json;
}

Launch launch_from_json(const Json& json) {
  Launch launch{.kernel = text_at(json, "kernel"), .dynamic_shared = integer_at(json, "dynamic_shared")};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    launch.grid.at(axis) = json.at("grid").at(axis).to_number<std::int64_t>();
    launch.block.at(axis) = json.at("block").at(axis).to_number<std::int64_t>();
  }
  for (const Json& argument : json.at("arguments").as_array()) {
    const char* kind = argument.as_object().contains("map") ? "map" : "buffer";
    launch.arguments.push_back(text_at(argument, argument.as_object().contains("scalar") ? "scalar" : kind));
  }
  if (const Json* early = json.as_object().if_contains("starts_early"))
    launch.starts_early = early->as_bool();
  return launch;
}

}  // namespace

Json to_json(const Config& config) {
  JsonObject json;
  for (const auto& knob : config)
    std::visit([&](const auto& value) { json[knob.first] = value; }, knob.second);
  return json;
}

Config config_from_json(const Json& json) {
  Config config;
  for (const auto& member : json.as_object()) {
    KnobValue& value = config[member.key()];
    if (const auto* integer = member.value().if_int64()) {
      value = *integer;
    } else if (const auto* text = member.value().if_string()) {
      value = std::string(*text);
    } else {
      value = member.value().to_number<double>();
    }
  }
  return config;
}

Json to_json(const Finding& finding) {
  JsonObject json{{"verdict", to_string(finding.verdict)}};
  if (finding.resource) {
    json["resource"] = to_string(*finding.resource);
    json["used"] = finding.used;
    json["allowed"] = finding.allowed;
  }
  if (!finding.subject.empty()) json["subject"] = finding.subject;
  if (!finding.file.empty()) json["file"] = finding.file;
  if (finding.line > 0) json["line"] = finding.line;
  json["message"] = finding.message;
  json["fix"] = finding.fix;
  return json;
}

std::vector<Finding> findings_from_json(const Json& json) {
  std::vector<Finding> findings;
  for (const Json& element : json.as_array()) {
    const JsonObject& object = element.as_object();
    Finding finding{.verdict = enum_named(text_at(element, "verdict"), Verdict::DeviceFault),
                    .message = text_at(element, "message"),
                    .fix = text_at(element, "fix")};
    if (object.contains("resource")) {
      finding.resource = enum_named(text_at(element, "resource"), Resource::DeviceMemory);
      finding.used = integer_at(element, "used");
      finding.allowed = integer_at(element, "allowed");
    }
    if (object.contains("subject")) finding.subject = text_at(element, "subject");
    if (object.contains("file")) finding.file = text_at(element, "file");
    if (object.contains("line")) finding.line = static_cast<int>(integer_at(element, "line"));
    findings.push_back(std::move(finding));
  }
  return findings;
}

Json to_json(const TensorMap& map) {
  return {{"name", map.name},
          {"buffer", map.buffer},
          {"element_bytes", map.element_bytes},
          {"sizes", to_json(map.sizes)},
          {"strides", to_json(map.strides)},
          {"box", to_json(map.box)},
          {"steps", to_json(map.steps)},
          {"swizzle", map.swizzle},
          {"lower_corner", to_json(map.lower_corner)},
          {"upper_corner", to_json(map.upper_corner)}};
}

TensorMap tensor_map_from_json(const Json& json) {
  const auto numbers = [&](std::string_view key) { return numbers_from_json<std::int64_t>(json.at(key)); };
  return {text_at(json, "name"),  text_at(json, "buffer"),     integer_at(json, "element_bytes"),
          numbers("sizes"),       numbers("strides"),          numbers("box"),
          numbers("steps"),       integer_at(json, "swizzle"), numbers("lower_corner"),
          numbers("upper_corner")};
}

Json to_json(const Plan& plan) {
  JsonArray buffers;
  JsonArray launches;
  for (const Buffer& buffer : plan.buffers) buffers.push_back(buffer_json(buffer));
  for (const Launch& launch : plan.launches) launches.push_back(launch_json(launch, plan));
  JsonArray scalars;
  for (const Scalar& scalar : plan.scalars) {
    scalars.push_back(
        JsonObject{{"name", scalar.name}, {"dtype", to_string(scalar.dtype)}, {"value", scalar.value}});
  }
  JsonObject json{{"buffers", buffers}, {"launches", launches}, {"scalars", scalars}};
  // What a plan does not use is left out, so that an earlier release's export comes out unchanged.
  if (!plan.maps.empty()) json["maps"] = to_json(plan.maps);
  return json;
}

Plan plan_from_json(const Json& json) {
  Plan plan;
  for (const Json& buffer : json.at("buffers").as_array()) plan.buffers.push_back(buffer_from_json(buffer));
  for (const Json& launch : json.at("launches").as_array()) plan.launches.push_back(launch_from_json(launch));
  if (const Json* scalars = json.as_object().if_contains("scalars")) {
    for (const Json& scalar : scalars->as_array()) {
      plan.scalars.push_back({text_at(scalar, "name"), dtype_at(scalar), number_at(scalar, "value")});
    }
  }
  if (const Json* maps = json.as_object().if_contains("maps")) {
    for (const Json& map : maps->as_array()) plan.maps.push_back(tensor_map_from_json(map));
  }
  return plan;
}

Json to_json(const Check& check) {
  JsonObject fills;
  for (const auto& [name, fill] : check.fills) {
    fills[name] = {
        {"seed", fill.seed}, {"magnitude", fill.magnitude}, {"scale", fill.scale}, {"offset", fill.offset}};
  }
  JsonObject tolerances;
  for (const auto& [name, tolerance] : check.tolerances) tolerances[name] = tolerance_json(tolerance);
  JsonObject json = tolerance_json(check.tolerance);
  json.insert({{"fills", fills}, {"tolerances", tolerances}});
  return json;
}

Check check_from_json(const Json& json) {
  Check check{.tolerance = tolerance_from_json(json)};
  if (const Json* tolerances = json.as_object().if_contains("tolerances")) {
    for (const auto& member : tolerances->as_object())
      check.tolerances[member.key()] = tolerance_from_json(member.value());
  }
  for (const auto& member : json.at("fills").as_object()) {
    const Json& fill = member.value();
    check.fills[member.key()] = {fill.at("seed").to_number<std::uint32_t>(),
                                 fill.at("magnitude").to_number<std::int32_t>(),
                                 fill.at("scale").to_number<float>(), value_or(fill, "offset", 0.0)};
  }
  return check;
}

}  // namespace kernfit
