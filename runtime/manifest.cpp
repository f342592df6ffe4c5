#include "core/arithmetic.h"
#include "core/json_members.h"
#include "runtime/bundle.h"
#include "runtime/extent_json.h"

namespace kernfit {

BOOST_DESCRIBE_STRUCT(Bundle::Layer, (), (name, workload, tuned))
BOOST_DESCRIBE_STRUCT(Bundle::Cost, (), (flops, weight_bytes, activation_bytes, roofline_us, time_us))
BOOST_DESCRIBE_STRUCT(Bundle::Tensor, (), (name, dtype, shape, open_axis, count_offset))
BOOST_DESCRIBE_STRUCT(SizeRange, (), (name, least, most))

namespace {

using Region = Bundle::Region;

Json span_json(Bundle::Span span) { return JsonArray{span.offset, span.size}; }

Json extents_json(const std::map<std::size_t, Extent>& extents) {
  return array_of(extents,
                  [](const auto& entry) { return JsonArray{entry.first, extent_json(entry.second)}; });
}

Json argument_json(const Bundle::Argument& argument) {
  JsonArray json{to_string(argument.region), argument.value};
  if (argument.extent) json.push_back(extent_json(*argument.extent));
  if (!argument.map) return json;
  json.push_back(to_json(*argument.map));
  if (!argument.map->size_extents.empty()) {
    json.push_back(extents_json(argument.map->size_extents));
    json.push_back(extents_json(argument.map->stride_extents));
  }
  return json;
}

Json step_json(const Bundle::Step& step) {
  JsonObject json{{"layer", step.layer}, {"module", step.module}};
  const Json launch = value_from(step.launch);
  json.insert(launch.as_object().begin(), launch.as_object().end());
  json.insert({{"arguments", array_of(step.arguments, argument_json)}, {"after", to_json(step.after)}});
  if (step.launch.blocks) json["blocks"] = extent_json(*step.launch.blocks);
  if (!step.variants.empty()) json["variants"] = array_of(step.variants, step_json);
  if (!step.limits.empty())
    json["limits"] =
        array_of(step.limits, [](auto& limit) { return JsonArray{extent_json(limit.extent), limit.most}; });
  return json;
}

Json layer_json(const Bundle::Layer& layer) {
  Json json = value_from(layer);
  json.as_object()["operands"] = array_of(layer.operands, [](const Bundle::Operand& operand) {
    JsonArray parts{operand.name,     to_string(operand.dtype),
                    operand.elements, argument_json(operand.place),
                    operand.channels, operand.pitch};
    if (operand.extent) parts.push_back(extent_json(*operand.extent));
    return parts;
  });
  json.as_object().insert({{"nodes", value_from(layer.nodes)}, {"cost", value_from(layer.cost)}});
  if (!layer.kernels_for.empty()) json.as_object()["kernels_for"] = value_from(layer.kernels_for);
  return json;
}

Json tensor_json(const Bundle::Tensor& tensor) {
  Json json = value_from(tensor);
  if (!tensor.sizes.empty()) json.as_object()["sizes"] = array_of(tensor.sizes, extent_json);
  return json;
}

/// What each of a bundle's shapes has of its own.
JsonObject shape_json(const Bundle& bundle) {
  JsonObject json{{"inputs", array_of(bundle.inputs, tensor_json)},
                  {"outputs", array_of(bundle.outputs, tensor_json)},
                  {"layers", array_of(bundle.layers, layer_json)},
                  {"steps", array_of(bundle.steps, step_json)},
                  {"guards", value_from(bundle.guards)},
                  {"status_offset", bundle.status_offset}};
  if (!bundle.ranges.empty()) json["ranges"] = value_from(bundle.ranges);
  return json;
}

/// Empty where the key is absent.
const JsonArray& list_at(const Json& json, std::string_view key) {
  static const JsonArray none;
  const Json* list = json.as_object().if_contains(key);
  return list != nullptr ? list->as_array() : none;
}

void require_below(std::int64_t value, std::int64_t end) {
  if (value < 0 || value >= end) throw std::out_of_range("a number in its manifest is out of range");
}

class Reader {
 public:
  Reader(const Json& json, std::string_view data)
      : bundle_{text_at(json, "target"), integer_at(json, "arch"), text_at(json, "device"),
                integer_at(json, "sm_count"), integer_at(json, "cuda")} {
    bundle_.data = data;
    bundle_.weights = span(json.at("weights"));
    bundle_.arena_bytes = integer_at(json, "arena_bytes");
    bundle_.state_bytes = integer_at(json, "state_bytes");
    for (const std::int64_t bytes : {bundle_.arena_bytes, bundle_.state_bytes})
      require_below(bytes, INT64_MAX);
    bundle_.modules = mapped(json.at("modules").as_array(), [&](const Json& module) {
      const Json* header = module.as_object().if_contains("header");
      return Bundle::Module{span(module.at("cubin")), span(module.at("source")),
                            header != nullptr ? span(*header) : Bundle::Span()};
    });
  }

  /// The shared parts, with those of one shape.
  Bundle with_shape(const Json& json) && {
    bundle_.ranges =
        mapped(list_at(json, "ranges"), [](const Json& range) { return members_from<SizeRange>(range); });
    for (const auto& [name, least, most] : bundle_.ranges) {
      require_below(most, INT32_MAX);
      require_below(least - 1, most);
    }
    bundle_.inputs = mapped(json.at("inputs").as_array(), std::bind_front(&Reader::tensor, this));
    bundle_.outputs = mapped(json.at("outputs").as_array(), std::bind_front(&Reader::tensor, this));
    bundle_.layers = mapped(json.at("layers").as_array(), std::bind_front(&Reader::layer, this));
    if (const Json* guards = json.as_object().if_contains("guards")) {
      bundle_.guards = boost::json::value_to<std::vector<std::string>>(*guards);
      bundle_.status_offset = integer_at(json, "status_offset");
      if (!bundle_.guards.empty()) require_below(bundle_.status_offset, bundle_.state_bytes - 3);
    }
    for (const Json& entry : json.at("steps").as_array()) bundle_.steps.push_back(step(entry));
    return std::move(bundle_);
  }

 private:
  [[nodiscard]] Extent extent(const Json& json) const { return extent_from_json(json, bundle_.ranges); }

  /// One that is never negative, nor above `most`.
  [[nodiscard]] Extent extent_up_to(const Json& json, std::int64_t most) const {
    Extent read = extent(json);
    const auto [low, high] = read.bounds(bundle_.ranges);
    for (const std::int64_t bound : {low, high}) require_below(bound, most + 1);
    return read;
  }

  [[nodiscard]] std::map<std::size_t, Extent> extents(const Json& json, std::size_t count) const {
    std::map<std::size_t, Extent> read;
    for (const Json& entry : json.as_array()) {
      require_below(entry.at(0).to_number<std::int64_t>(), static_cast<std::int64_t>(count));
      read[entry.at(0).to_number<std::size_t>()] = extent(entry.at(1));
    }
    return read;
  }

  [[nodiscard]] Bundle::Span span(const Json& json) const {
    const Bundle::Span read{json.at(0).to_number<std::int64_t>(), json.at(1).to_number<std::int64_t>()};
    for (const std::int64_t bound : {read.offset, read.size, saturating_add(read.offset, read.size)})
      require_below(bound, std::ssize(bundle_.data) + 1);
    return read;
  }

  [[nodiscard]] Bundle::Tensor tensor(const Json& json) const {
    auto read = members_from<Bundle::Tensor>(json);
    for (const std::int64_t size : read.shape) require_below(size, INT32_MAX);
    require_below(read.open_axis + 1, std::ssize(read.shape) + 1);
    if (read.open_axis >= 0) require_below(read.count_offset, bundle_.state_bytes - 3);
    for (const Json& size : list_at(json, "sizes"))
      read.sizes.push_back(extent_up_to(size, read.shape.at(read.sizes.size())));
    if (!read.sizes.empty()) require_below(std::ssize(read.shape), std::ssize(read.sizes) + 1);
    return read;
  }

  [[nodiscard]] Bundle::Argument argument(const Json& json) const {
    Bundle::Argument read{enum_named(json.at(0).as_string().subview(), Region::Word),
                          json.at(1).to_number<std::int64_t>()};
    const std::array<std::int64_t, 6> ends = {bundle_.weights.size + 1,    bundle_.arena_bytes + 1,
                                              bundle_.state_bytes + 1,     std::ssize(bundle_.inputs),
                                              std::ssize(bundle_.outputs), std::int64_t{1} << 32};
    require_below(read.value, ends.at(static_cast<std::size_t>(read.region)));
    if (json.as_array().size() == 2) return read;
    if (read.region == Region::Word) {
      read.extent = extent(json.at(2));
      return read;
    }
    TensorMap& map = read.map.emplace(tensor_map_from_json(json.at(2)));
    if (json.as_array().size() > 3) {
      map.size_extents = extents(json.at(3), map.sizes.size());
      map.stride_extents = extents(json.at(4), map.strides.size());
    }
    return read;
  }

  [[nodiscard]] Bundle::Operand operand(const Json& json) const {
    Bundle::Operand read{std::string(json.at(0).as_string().subview()),
                         boost::json::value_to<DType>(json.at(1)), json.at(2).to_number<std::int64_t>(),
                         argument(json.at(3))};
    if (json.as_array().size() > 4 && json.at(5) != 0) {
      read.channels = json.at(4).to_number<std::int64_t>();
      read.pitch = json.at(5).to_number<std::int64_t>();
      require_below(read.channels - 1, std::min(read.pitch, read.elements));
      require_below(read.elements % read.channels, 1);
    }
    if (json.as_array().size() > 6) read.extent = extent_up_to(json.at(6), read.elements);
    const auto number = static_cast<std::size_t>(read.place.value);
    std::int64_t room = read.place.region == Region::Arena ? bundle_.arena_bytes - read.place.value : 0;
    if (read.place.region == Region::Input) room = bundle_.inputs[number].bytes();
    if (read.place.region == Region::Output) room = bundle_.outputs[number].bytes();
    require_below(read.span() - 1, room / size_of(read.dtype));
    return read;
  }

  [[nodiscard]] Bundle::Layer layer(const Json& json) const {
    auto read = members_from<Bundle::Layer>(json);
    if (const Json* operands = json.as_object().if_contains("operands"))
      read.operands = mapped(operands->as_array(), std::bind_front(&Reader::operand, this));
    if (const Json* nodes = json.as_object().if_contains("nodes")) {
      read.nodes = boost::json::value_to<std::vector<std::string>>(*nodes);
      read.cost = members_from<Bundle::Cost>(json.at("cost"));
    }
    read.kernels_for = boost::json::value_to<std::vector<std::string>>(Json(list_at(json, "kernels_for")));
    return read;
  }

  [[nodiscard]] Bundle::Step step(const Json& json) const {
    require_below(integer_at(json, "layer"), std::ssize(bundle_.layers));
    require_below(integer_at(json, "module"), std::ssize(bundle_.modules));
    for (const auto earlier : numbers_from_json<std::int64_t>(json.at("after")))
      require_below(earlier, std::ssize(bundle_.steps));
    Bundle::Step read{json.at("layer").to_number<std::size_t>(),
                      json.at("module").to_number<std::size_t>(),
                      members_from<Launch>(json, 4),
                      mapped(json.at("arguments").as_array(), std::bind_front(&Reader::argument, this)),
                      numbers_from_json<std::size_t>(json.at("after")),
                      mapped(list_at(json, "variants"), std::bind_front(&Reader::step, this))};
    if (const Json* blocks = json.as_object().if_contains("blocks")) read.launch.blocks = extent(*blocks);
    for (const Json& limit : list_at(json, "limits"))
      read.limits.push_back({extent(limit.at(0)), limit.at(1).to_number<std::int64_t>()});
    return read;
  }

  Bundle bundle_;
};

}  // namespace

std::string_view to_string(Region region) {
  constexpr std::array kNames = {"weights", "arena", "state", "input", "output", "word"};
  return kNames.at(static_cast<std::size_t>(region));
}

std::string manifest_of(const Bundle& bundle) {
  const auto module_json = [](const Bundle::Module& module) {
    JsonObject json{{"cubin", span_json(module.cubin)}, {"source", span_json(module.source)}};
    if (module.header.size > 0) json["header"] = span_json(module.header);
    return json;
  };
  JsonObject json{{"target", bundle.target},
                  {"arch", bundle.arch},
                  {"device", bundle.device},
                  {"sm_count", bundle.sm_count},
                  {"cuda", bundle.cuda},
                  {"modules", array_of(bundle.modules, module_json)},
                  {"weights", span_json(bundle.weights)},
                  {"arena_bytes", bundle.arena_bytes},
                  {"state_bytes", bundle.state_bytes}};
  for (auto& entry : shape_json(bundle)) json[entry.key()] = std::move(entry.value());
  if (!bundle.other_shapes.empty()) json["other_shapes"] = array_of(bundle.other_shapes, shape_json);
  return json_text(json);
}

Bundle bundle_from(std::string_view manifest, std::string_view data) {
  const Json json = parse_json(manifest);
  const Reader shared(json, data);
  Bundle bundle = Reader(shared).with_shape(json);
  for (const Json& entry : list_at(json, "other_shapes")) {
    const Bundle& other = bundle.other_shapes.emplace_back(Reader(shared).with_shape(entry));
    if (!have_like_tensors(bundle, other)) throw std::invalid_argument("its shapes have unlike tensors");
  }
  return bundle;
}

}  // namespace kernfit
