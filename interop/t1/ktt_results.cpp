#include "interop/t1/ktt_results.h"

#include <pugixml.hpp>

#include "core/text.h"

namespace kernfit::t1 {
namespace {

Json t4_result(const Entry& result) {
  const std::string_view status = result.at("Status").choice(
      {"Ok", "ComputationFailed", "ValidationFailed", "CompilationFailed", "DeviceLimitsExceeded"});
  const char* failure = status == "CompilationFailed"  ? "compile"
                        : status == "ValidationFailed" ? "correctness"
                                                       : "runtime";
  JsonObject configuration;
  for (const Entry& pair : result.elements_at("Configuration"))
    configuration[pair.at("Name").text()] = pair.at("Value").json();
  return {{"configuration", configuration},
          {"invalidity", status == "Ok" ? "correct" : failure},
          {"times", JsonObject{{"runtimes", status == "Ok" ? result.at("TotalDuration").number() : 0}}}};
}

JsonObject attributes_of(const pugi::xml_node& node) {
  JsonObject object;
  for (const pugi::xml_attribute& attribute : node.attributes()) object[attribute.name()] = attribute.value();
  return object;
}

}  // namespace

bool is_ktt_json(const Entry& root) {
  const std::optional<Entry> results = root.find("Results");
  const JsonArray* list = results ? results->json().if_array() : nullptr;
  return list != nullptr && !list->empty() && list->front().is_object() &&
         list->front().get_object().contains("Status");
}

Json t4_of_ktt_json(const Entry& root) {
  return {{"metadata", JsonObject{{"timeunit", root.at("Metadata").at("TimeUnit").text()}}},
          {"results", array_of(root.elements_at("Results"), t4_result)}};
}

Json t4_of_ktt_xml(const std::string& text, const std::string& file) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_string(text.c_str());
  if (!parsed) throw input_error("{} is not XML: {}, at byte {}", file, parsed.description(), parsed.offset);
  const pugi::xml_node data = document.child("TuningData");
  if (data.empty()) throw input_error("{} is XML, but not KTT's results, which are one TuningData", file);

  const auto result_json = [](const pugi::xml_node& node) {
    JsonObject result = attributes_of(node);
    result["Configuration"] = array_of(node.child("Configuration").children("Pair"), attributes_of);
    return result;
  };
  const Json json =
      JsonObject{{"Metadata", attributes_of(data.child("Metadata"))},
                 {"Results", array_of(data.child("Results").children("KernelResult"), result_json)}};
  return t4_of_ktt_json(Entry(json, file));
}

}  // namespace kernfit::t1
