#include "cli/sarif.h"

#include <cctype>
#include <set>

#include "cli/verify_output.h"
#include "core/text.h"

namespace kernfit::cli {
namespace {

namespace fs = std::filesystem;

/// Relative for a file under the working folder, which is how code scanners match it to a repository's.
std::string uri_of(const std::string& file) {
  const fs::path relative = fs::absolute(file).lexically_normal().lexically_relative(fs::current_path());
  const bool is_inside = *relative.begin() != "..";
  std::string uri = is_inside ? "" : "file://";
  for (const unsigned char byte : (is_inside ? relative : fs::absolute(file).lexically_normal()).string()) {
    const auto letter = static_cast<char>(byte);
    uri += std::isalnum(byte) != 0 || contains("/._-", {&letter, 1}) ? std::string(1, letter)
                                                                     : fmt::format("%{:02X}", byte);
  }
  return uri;
}

JsonObject message(const std::string& text) { return {{"text", text}}; }

Json result_of(const Remark& remark) {
  const Finding& finding = *remark.finding;
  std::string text =
      fmt::format("On {}{}: {}.", remark.result->target.name, remark.kernels(), finding.message);
  if (!finding.fix.empty()) text += fmt::format(" Fix: {}.", finding.fix);
  JsonObject result{{"ruleId", to_string(finding.verdict)},
                    {"level", remark.is_warning ? "warning" : "error"},
                    {"message", message(text)}};
  if (finding.file.empty()) return result;
  JsonObject place{{"artifactLocation", JsonObject{{"uri", uri_of(finding.file)}}}};
  if (finding.line > 0) place["region"] = JsonObject{{"startLine", finding.line}};
  result["locations"] = JsonArray{JsonObject{{"physicalLocation", place}}};
  return result;
}

}  // namespace

Json sarif_of(const std::vector<Verification>& results) {
  const std::vector<Remark> remarks = remarks_of(results);
  std::set<Verdict> verdicts;
  for (const Remark& remark : remarks) verdicts.insert(remark.finding->verdict);
  const JsonArray rules =
      array_of(verdicts, [](Verdict verdict) { return JsonObject{{"id", to_string(verdict)}}; });
  const JsonArray notes = array_of(unchecked_notes(results), [](const std::string& note) {
    return JsonObject{{"level", "note"}, {"message", message(note)}};
  });
  const JsonObject run{{"tool", JsonObject{{"driver", JsonObject{{"name", "kernfit"}, {"rules", rules}}}}},
                       {"invocations", JsonArray{JsonObject{{"executionSuccessful", true},
                                                            {"toolExecutionNotifications", notes}}}},
                       {"results", array_of(remarks, result_of)}};
  return JsonObject{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                    {"version", "2.1.0"},
                    {"runs", JsonArray{run}}};
}

}  // namespace kernfit::cli
