#include "interop/onnxruntime/ep_context.h"

#include "core/hash.h"
#include "core/text.h"
#include "interop/onnxruntime/graph.h"

namespace kernfit::ort {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kNameDigits = 12;

std::string text_of(const OrtNode* node, const char* name) {
  const OrtOpAttr* attribute = find_attribute(node, name);
  return attribute != nullptr ? bytes_of(attribute, ORT_OP_ATTR_STRING) : "";
}

bool is_embedded(const OrtNode* node) {
  const OrtOpAttr* mode = find_attribute(node, "embed_mode");
  return mode == nullptr || bytes_of(mode, ORT_OP_ATTR_INT).find_first_not_of('\0') != std::string::npos;
}

Owned<OrtOpAttr> attribute(const char* name, const std::string& text) {
  return {get<OrtOpAttr*>(api().CreateOpAttr, name, text.data(), static_cast<int>(text.size()),
                          ORT_OP_ATTR_STRING),
          api().ReleaseOpAttr};
}

Owned<OrtOpAttr> attribute(const char* name, std::int64_t number) {
  return {get<OrtOpAttr*>(api().CreateOpAttr, name, &number, 1, ORT_OP_ATTR_INT), api().ReleaseOpAttr};
}

}  // namespace

bool is_context_node(const OrtNode* node) {
  return op_of(node) == "com.microsoft.EPContext" && text_of(node, "source") == kProviderName;
}

fs::path bundle_of(const OrtNode* node, const fs::path& model, const Options& options,
                   const TemporaryFolder& scratch) {
  const std::string content = text_of(node, "ep_cache_context");
  if (is_embedded(node)) {
    write_file(scratch.path() / "embedded.kfb", content);
    return scratch.path() / "embedded.kfb";
  }
  const fs::path file = fs::path(content).lexically_normal();
  if (file.empty() || file.is_absolute() || *file.begin() == "..")
    throw input_error("{} has its bundle at '{}', outside the model's folder", describe(node),
                      printable(content));
  if (model.empty() && options.context_path.empty())
    throw input_error(
        "the bundle {} lies beside its model, which came from memory; give that model's path as "
        "ep.context_file_path",
        printable(content));
  return (model.empty() ? options.context_path : model).parent_path() / file;
}

OrtNode* new_context_node(const std::string& name, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs, const fs::path& bundle,
                          const fs::path& model, const Options& options) {
  const fs::path& beside = options.context_path.empty() ? model : options.context_path;
  const bool embeds = options.embeds_context || beside.empty();
  if (embeds && fs::file_size(bundle) > INT32_MAX)
    throw InputError("the bundle is larger than the 2 GiB that an ONNX file holds; do not embed it");
  std::string content = read_file(bundle, UINTMAX_MAX);
  if (!embeds) {
    // Named for its content, so that no model ever finds another's bundle.
    const std::string file =
        fmt::format("{}_{}.kfb", beside.stem().string(), checksum(content).substr(0, kNameDigits));
    write_file(beside.parent_path() / file, content);
    content = file;
  }
  std::array owned = {attribute("source", kProviderName), attribute("ep_cache_context", content),
                      attribute("embed_mode", std::int64_t{embeds ? 1 : 0}), attribute("main_context", 1),
                      attribute("partition_name", name)};
  const auto pointer = [](const std::string& text) { return text.c_str(); };
  // The node takes the attributes.
  auto attributes = mapped(owned, [](Owned<OrtOpAttr>& each) { return each.release(); });
  return get<OrtNode*>(api().GetModelEditorApi()->CreateNode, "EPContext", "com.microsoft", name.c_str(),
                       mapped(inputs, pointer).data(), inputs.size(), mapped(outputs, pointer).data(),
                       outputs.size(), attributes.data(), attributes.size());
}

}  // namespace kernfit::ort
