#include "tuner/work/work.h"

#include <fmt/format.h>

#include <filesystem>

#include "core/files.h"
#include "core/text.h"
#include "core/toml_file.h"
#include "kernfit/errors.h"
#include "tuner/graph/builtin_models.h"
#include "tuner/onnx/read_onnx.h"
#include "tuner/own/t1_kernel.h"

namespace kernfit {
namespace {

constexpr std::int64_t kLargestCount = 1000000;

OperationPtr workload_with_dtype(std::string_view text, const ModelOptions& options) {
  if (!options.dtype || name_key(text).find("dtype=") != std::string::npos) return parse_workload(text);
  return parse_workload(fmt::format("{},dtype={}", text, to_string(*options.dtype)));
}

/// A workload in quotes, or a table of `workload` and `count`.
void add_entry(const toml::node& entry, const ModelOptions& options, TaskList& list) {
  std::optional<std::string> text = entry.value<std::string>();
  std::int64_t count = 1;
  if (const toml::table* table = entry.as_table()) {
    for (const auto& [key, value] : *table) {
      if (name_key(key.str()) == "workload") {
        text = value.value<std::string>();
      } else if (name_key(key.str()) == "count") {
        count = value.is_number() ? value.value_or(std::int64_t{0}) : 0;
      } else {
        refuse_toml(value, fmt::format("unknown key '{}'; {}", printable(key.str()),
                                       suggest(key.str(), {"workload", "count"})));
      }
    }
  }
  if (!text) refuse_toml(entry, R"(each entry is "conv2d:...", or {workload = "conv2d:...", count = 2})");
  if (count < 1 || count > kLargestCount)
    refuse_toml(entry, fmt::format("'count' must be a whole number from 1 to {}", kLargestCount));
  try {
    list.add(workload_with_dtype(*text, options), count);
  } catch (const InputError& error) {
    refuse_toml(entry, error.what());
  }
}

void add_list(const std::string& path, const ModelOptions& options, TaskList& list) {
  bool any = false;
  for (const auto& [key, value] : parse_toml(read_text_file(path), path)) {
    if (name_key(key.str()) != "workloads" || !value.is_array()) {
      refuse_toml(value, fmt::format(R"(expected only workloads = ["conv2d:...", ...], and found '{}')",
                                     printable(key.str())));
    }
    for (const toml::node& entry : *value.as_array()) {
      add_entry(entry, options, list);
      any = true;
    }
  }
  if (!any) throw InputError(fmt::format(R"({} lists no workloads; write workloads = ["conv2d:..."])", path));
}

bool is_workload(const std::string& item) {
  std::error_code ignored;
  const std::string_view head = std::string_view(item).substr(0, item.find(':'));
  return !std::filesystem::exists(item, ignored) && head.find_first_of("./\\") == std::string_view::npos &&
         (head.size() < item.size() || item.find('=') != std::string::npos);
}

}  // namespace

bool is_t1_file(const std::string& item) {
  const std::string lowered = lower_case(item);
  return lowered.ends_with(".json") || lowered.ends_with(".t1");
}

std::string workload_key(const std::string& item) {
  if (is_t1_file(item)) return T1Kernel(t1::read_problem(item, t1::Need::SpaceOnly)).workload();
  return trim(item).starts_with("t1:") ? std::string(trim(item)) : parse_workload(item)->workload();
}

TaskList load_work(const std::vector<std::string>& items, const ModelOptions& options) {
  TaskList list;
  bool has_model = false;
  for (const std::string& item : items) {
    const std::string lowered = lower_case(item);
    const bool builtin = lowered.starts_with(kBuiltinPrefix);
    if (!builtin && is_workload(item)) {
      list.add(workload_with_dtype(item, options));
    } else if (is_t1_file(item)) {
      list.add(std::make_shared<T1Kernel>(t1::read_problem(item, t1::Need::Kernel)));
    } else if (lowered.ends_with(".toml")) {
      add_list(item, options, list);
    } else {
      Graph graph = builtin ? builtin_model(item.substr(kBuiltinPrefix.size())) : read_onnx(item);
      has_model = true;
      try {
        list.add_model(std::move(graph), options);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", item, error.what()));
      }
    }
  }
  if (!has_model && (options.batch || !options.shapes.empty())) {
    throw InputError("--batch and --shape are for models; a workload gives its sizes as keys, such as n=32");
  }
  return list;
}

}  // namespace kernfit
