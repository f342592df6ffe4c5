#include "runtime/manifest.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/json.h"

namespace kernfit {
namespace {

using Region = Bundle::Region;

template <class Value, class Write>
JsonArray array_of(const std::vector<Value>& values, Write write) {
  JsonArray array;
  for (const Value& value : values) array.push_back(write(value));
  return array;
}

template <class Read>
auto vector_of(const Json& array, Read read) {
  std::vector<decltype(read(array))> values;
  for (const Json& element : array.as_array()) values.push_back(read(element));
  return values;
}

Json span_json(Bundle::Span span) { return JsonArray{span.offset, span.size}; }

Json tensor_json(const Bundle::Tensor& tensor) {
  return {{"name", tensor.name},
          {"dtype", to_string(tensor.dtype)},
          {"shape", to_json(tensor.shape)},
          {"open_axis", tensor.open_axis},
          {"count_offset", tensor.count_offset}};
}

Json step_json(const Bundle::Step& step) {
  const auto& [kernel, grid, block, shared, unused, starts_early] = step.launch;
  const auto argument_json = [](const Bundle::Argument& argument) {
    JsonArray json{to_string(argument.region), argument.value};
    if (argument.map) json.push_back(to_json(*argument.map));
    return json;
  };
  return {{"layer", step.layer},
          {"module", step.module},
          {"kernel", kernel},
          {"grid", JsonArray(grid.begin(), grid.end())},
          {"block", JsonArray(block.begin(), block.end())},
          {"dynamic_shared", shared},
          {"starts_early", starts_early},
          {"arguments", array_of(step.arguments, argument_json)},
          {"after", to_json(step.after)}};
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
    bundle_.inputs = vector_of(json.at("inputs"), std::bind_front(&Reader::tensor, this));
    bundle_.outputs = vector_of(json.at("outputs"), std::bind_front(&Reader::tensor, this));
    bundle_.layers = vector_of(json.at("layers"), [](const Json& layer) {
      return Bundle::Layer{text_at(layer, "name"), text_at(layer, "workload"), layer.at("tuned").as_bool()};
    });
    bundle_.modules = vector_of(json.at("modules"), [&](const Json& module) {
      return Bundle::Module{span(module.at("cubin")), span(module.at("source"))};
    });
    for (const Json& entry : json.at("steps").as_array()) bundle_.steps.push_back(step(entry));
  }

  Bundle take() && { return std::move(bundle_); }

 private:
  [[nodiscard]] Bundle::Span span(const Json& json) const {
    const Bundle::Span read{json.at(0).to_number<std::int64_t>(), json.at(1).to_number<std::int64_t>()};
    for (const std::int64_t bound : {read.offset, read.size, saturating_add(read.offset, read.size)})
      require_below(bound, std::ssize(bundle_.data) + 1);
    return read;
  }

  [[nodiscard]] Bundle::Tensor tensor(const Json& json) const {
    Bundle::Tensor read{text_at(json, "name"), enum_named(text_at(json, "dtype"), DType::Bool),
                        numbers_from_json<std::int64_t>(json.at("shape")), integer_at(json, "open_axis"),
                        integer_at(json, "count_offset")};
    for (const std::int64_t size : read.shape) require_below(size, INT32_MAX);
    require_below(read.open_axis + 1, std::ssize(read.shape) + 1);
    if (read.open_axis >= 0) require_below(read.count_offset, bundle_.state_bytes - 3);
    return read;
  }

  [[nodiscard]] Bundle::Argument argument(const Json& json) const {
    Bundle::Argument read{enum_named(json.at(0).as_string().subview(), Region::Word),
                          json.at(1).to_number<std::int64_t>()};
    const std::array<std::int64_t, 6> ends = {bundle_.weights.size + 1,    bundle_.arena_bytes + 1,
                                              bundle_.state_bytes + 1,     std::ssize(bundle_.inputs),
                                              std::ssize(bundle_.outputs), std::int64_t{1} << 32};
    require_below(read.value, ends.at(static_cast<std::size_t>(read.region)));
    if (json.as_array().size() > 2) {
      require_below(static_cast<std::int64_t>(read.region), static_cast<std::int64_t>(Region::Word));
      read.map = tensor_map_from_json(json.at(2));
    }
    return read;
  }

  [[nodiscard]] Bundle::Step step(const Json& json) const {
    const auto sizes = [&](std::string_view key) {
      const auto read = numbers_from_json<std::int64_t>(json.at(key));
      return Dim3{read.at(0), read.at(1), read.at(2)};
    };
    require_below(integer_at(json, "layer"), std::ssize(bundle_.layers));
    require_below(integer_at(json, "module"), std::ssize(bundle_.modules));
    for (const auto earlier : numbers_from_json<std::int64_t>(json.at("after")))
      require_below(earlier, std::ssize(bundle_.steps));
    const Json* early = json.as_object().if_contains("starts_early");
    return {json.at("layer").to_number<std::size_t>(),
            json.at("module").to_number<std::size_t>(),
            {text_at(json, "kernel"),
             sizes("grid"),
             sizes("block"),
             integer_at(json, "dynamic_shared"),
             {},
             early != nullptr && early->as_bool()},
            vector_of(json.at("arguments"), std::bind_front(&Reader::argument, this)),
            numbers_from_json<std::size_t>(json.at("after"))};
  }

  Bundle bundle_;
};

}  // namespace

std::string_view to_string(Region region) {
  constexpr std::array kNames = {"weights", "arena", "state", "input", "output", "word"};
  return kNames.at(static_cast<std::size_t>(region));
}

std::string manifest_of(const Bundle& bundle) {
  const auto layer_json = [](const Bundle::Layer& layer) {
    return JsonObject{{"name", layer.name}, {"workload", layer.workload}, {"tuned", layer.tuned}};
  };
  const auto module_json = [](const Bundle::Module& module) {
    return JsonObject{{"cubin", span_json(module.cubin)}, {"source", span_json(module.source)}};
  };
  return json_text({{"target", bundle.target},
                    {"arch", bundle.arch},
                    {"device", bundle.device},
                    {"sm_count", bundle.sm_count},
                    {"cuda", bundle.cuda},
                    {"inputs", array_of(bundle.inputs, tensor_json)},
                    {"outputs", array_of(bundle.outputs, tensor_json)},
                    {"layers", array_of(bundle.layers, layer_json)},
                    {"modules", array_of(bundle.modules, module_json)},
                    {"steps", array_of(bundle.steps, step_json)},
                    {"weights", span_json(bundle.weights)},
                    {"arena_bytes", bundle.arena_bytes},
                    {"state_bytes", bundle.state_bytes}});
}

Bundle bundle_from(std::string_view manifest, std::string_view data) {
  return Reader(parse_json(manifest), data).take();
}

}  // namespace kernfit
