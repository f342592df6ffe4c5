#include "core/json.h"

#include "core/json_members.h"

namespace kernfit {

// The other members of Buffer and Finding have forms of their own, below.
BOOST_DESCRIBE_STRUCT(Buffer, (), (name, dtype, shape, starts_as, variable))
BOOST_DESCRIBE_STRUCT(Fill, (), (seed, magnitude, scale, offset))
BOOST_DESCRIBE_STRUCT(Finding, (), (message, fix, subject, file, line))
BOOST_DESCRIBE_STRUCT(Packing::Dim, (), (axis, step, extent))
BOOST_DESCRIBE_STRUCT(Scalar, (), (name, dtype, value))
BOOST_DESCRIBE_STRUCT(TensorMap, (),
                      (name, buffer, element_bytes, sizes, strides, box, steps, swizzle, lower_corner,
                       upper_corner))
BOOST_DESCRIBE_STRUCT(Tolerance, (), (absolute, relative, of_typical, total))

namespace {

constexpr std::array<std::string_view, 5> kRoleNames = {"input", "output", "packed", "scratch", "zeroed"};

Json buffer_json(const Buffer& buffer) {
  JsonObject json{{"name", buffer.name},
                  {"role", kRoleNames.at(static_cast<std::size_t>(buffer.role))},
                  {"dtype", to_string(buffer.dtype)},
                  {"shape", to_json(buffer.shape)}};
  if (!buffer.starts_as.empty()) json["starts_as"] = buffer.starts_as;
  if (!buffer.variable.empty()) json["variable"] = buffer.variable;
  if (buffer.packing) {
    json["packing"] = {{"source", buffer.packing->source},
                       {"view", to_json(buffer.packing->view)},
                       {"dims", value_from(buffer.packing->dims)}};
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
  auto buffer = members_from<Buffer>(json, 3);
  buffer.role = static_cast<BufferRole>(role - kRoleNames.begin());
  if (const Json* packing = json.as_object().if_contains("packing")) {
    buffer.packing = {text_at(*packing, "source"), numbers_from_json<std::int64_t>(packing->at("view")),
                      mapped(packing->at("dims").as_array(),
                             [](const Json& dim) { return members_from<Packing::Dim>(dim); })};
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
  JsonObject json = value_from(launch).as_object();
  json.erase("starts_early");
  json["arguments"] = arguments;
  if (launch.starts_early) json["starts_early"] = true;
  return json;
}

Launch launch_from_json(const Json& json) {
  auto launch = members_from<Launch>(json, 4);
  for (const Json& argument : json.at("arguments").as_array()) {
    const char* kind = argument.as_object().contains("map") ? "map" : "buffer";
    launch.arguments.push_back(text_at(argument, argument.as_object().contains("scalar") ? "scalar" : kind));
  }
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
  return mapped(json.as_array(), [](const Json& element) {
    auto finding = members_from<Finding>(element, 2);
    finding.verdict = enum_named(text_at(element, "verdict"), Verdict::DeviceFault);
    if (element.as_object().contains("resource")) {
      finding.resource = enum_named(text_at(element, "resource"), Resource::DeviceMemory);
      finding.used = integer_at(element, "used");
      finding.allowed = integer_at(element, "allowed");
    }
    return finding;
  });
}

Json to_json(const TensorMap& map) { return value_from(map); }

TensorMap tensor_map_from_json(const Json& json) { return members_from<TensorMap>(json); }

Json to_json(const Plan& plan) {
  JsonObject json{
      {"buffers", array_of(plan.buffers, buffer_json)},
      {"launches", array_of(plan.launches, [&](const Launch& one) { return launch_json(one, plan); })},
      {"scalars", value_from(plan.scalars)}};
  // What a plan does not use is left out, so that an earlier release's export comes out unchanged.
  if (!plan.maps.empty()) json["maps"] = to_json(plan.maps);
  return json;
}

Plan plan_from_json(const Json& json) {
  Plan plan{mapped(json.at("buffers").as_array(), buffer_from_json),
            mapped(json.at("launches").as_array(), launch_from_json)};
  if (const Json* scalars = json.as_object().if_contains("scalars"))
    plan.scalars =
        mapped(scalars->as_array(), [](const Json& scalar) { return members_from<Scalar>(scalar); });
  if (const Json* maps = json.as_object().if_contains("maps"))
    plan.maps = mapped(maps->as_array(), tensor_map_from_json);
  return plan;
}

Json to_json(const Check& check) {
  JsonObject json = value_from(check.tolerance).as_object();
  json.insert({{"fills", value_from(check.fills)}, {"tolerances", value_from(check.tolerances)}});
  return json;
}

Check check_from_json(const Json& json) {
  Check check{.tolerance = members_from<Tolerance>(json, 2)};
  if (const Json* tolerances = json.as_object().if_contains("tolerances")) {
    for (const auto& member : tolerances->as_object())
      check.tolerances[member.key()] = members_from<Tolerance>(member.value(), 2);
  }
  for (const auto& member : json.at("fills").as_object())
    check.fills[member.key()] = members_from<Fill>(member.value(), 3);
  return check;
}

}  // namespace kernfit
