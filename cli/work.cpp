#include "cli/work.h"

#include <filesystem>

#include "cli/samples.h"
#include "core/files.h"
#include "core/text.h"
#include "core/toml_file.h"
#include "core/typing.h"
#include "interop/user_kernel/t1_kernel.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"

namespace kernfit {
namespace {

constexpr std::int64_t kLargestCount = 1000000;

OperationPtr workload_with_dtype(std::string_view text, const ModelOptions& options) {
  std::string keys(text);
  if (options.dtype && !contains(name_key(text), "dtype="))
    keys += fmt::format(",dtype={}", to_string(*options.dtype));
  OperationPtr operation = parse_workload(keys);
  return options.accumulate_f16 && can_accumulate_f16(*operation) && !contains(name_key(text), "accumulate=")
             ? parse_workload(keys + ",accumulate=f16")
             : operation;
}

/// A workload in quotes, or a table of `workload` and `count`.
void add_entry(const toml::node& entry, const ModelOptions& options, TaskList& list) {
  std::optional<std::string> text = entry.value<std::string>();
  std::int64_t count = 1;
  if (const toml::table* table = entry.as_table()) {
    const auto given = toml_keys(*table, {"workload", "count"});
    if (given.contains("workload")) text = given.at("workload")->value<std::string>();
    if (given.contains("count")) count = toml_integer(*given.at("count"), "count", 1, kLargestCount);
  }
  if (!text) refuse_toml(entry, R"(each entry is "conv2d:...", or {workload = "conv2d:...", count = 2})");

  try {
    list.add(workload_with_dtype(*text, options), count);
  } catch (const InputError& error) {
    refuse_toml(entry, error.what());
  }
}

void add_list(const std::string& path, const ModelOptions& options, TaskList& list) {
  const toml::table table = parse_toml(read_text_file(path), path);
  const auto given = toml_keys(table, {"workloads"});
  const toml::array* entries = given.empty() ? nullptr : given.at("workloads")->as_array();
  if (entries == nullptr || entries->empty())
    throw input_error(R"({} lists no workloads; write workloads = ["conv2d:..."])", path);
  for (const toml::node& entry : *entries) add_entry(entry, options, list);
}

void add_model(const std::string& item, const ModelOptions& options,
               const std::vector<std::string>& constants, TaskList& list) {
  const bool is_file = is_model_file(item);
  for (const ModelOptions& shape : options.for_each_shape()) {
    Graph graph =
        is_file ? read_onnx(item, options.qdq.get()) : builtin_model(item.substr(kBuiltinPrefix.size()));
    blaming(item, [&] {
      lowering::bind_constants(graph, cli::inputs_of(constants, mapped(graph.inputs, &DeclaredTensor::name)));
      list.add_model(std::move(graph), shape, is_file ? Weights::Present : Weights::Absent);
    });
  }
}

void refuse_model_sizes(const ModelOptions& options) {
  if (options.batch || !options.shapes.empty() || !options.also_shapes.empty())
    throw InputError("--batch and --shape are for models; a workload gives its sizes as keys, such as n=32");
  if (!options.layer_dtypes.empty())
    throw InputError("--layer-dtype is for models; a workload has the key dtype");
}

}  // namespace

bool can_accumulate_f16(const Tunable& task) {
  return (task.op().starts_with("conv") || task.op() == "matmul") &&
         contains(task.workload(), "dtype=f16,") && !contains(task.workload(), "accumulate=") &&
         !contains(task.workload(), "row_norm=");
}

WorkKind kind_of_work(const std::string& item) {
  const std::string name = lower_case(item);
  if (name.starts_with(kBuiltinPrefix)) return WorkKind::BuiltinModel;
  const std::string text = lower_case(plain_typing(item));
  const bool starts_like_a_path = text.substr(0, text.find(':')).find_first_of("./\\") != std::string::npos;
  const bool has_keys = contains(text, "=") || (contains(text, ":") && !contains(text, "."));
  if (std::error_code ignored; has_keys && !starts_like_a_path && !std::filesystem::exists(item, ignored))
    return WorkKind::Workload;
  if (name.ends_with(".json") || name.ends_with(".t1")) return WorkKind::T1File;
  if (name.ends_with(".toml")) return WorkKind::WorkloadList;
  return name.ends_with(".onnx") ? WorkKind::OnnxFile : WorkKind::OtherFile;
}

bool is_model_file(const std::string& item) {
  const WorkKind kind = kind_of_work(item);
  return kind == WorkKind::OnnxFile || kind == WorkKind::OtherFile;
}

std::string workload_key(const std::string& item) {
  if (kind_of_work(item) == WorkKind::T1File)
    return T1Kernel(t1::read_problem(item, t1::Need::SpaceOnly)).workload();
  return is_user_kernel(trim(item)) ? std::string(trim(item)) : parse_workload(item)->workload();
}

TaskList load_work(const std::vector<std::string>& items, const ModelOptions& options,
                   const std::vector<std::string>& constants) {
  TaskList list;
  bool has_model = false;
  for (const std::string& item : items) {
    const WorkKind kind = kind_of_work(item);
    if (kind == WorkKind::Workload) {
      list.add(workload_with_dtype(item, options));
    } else if (kind == WorkKind::T1File) {
      list.add(std::make_shared<T1Kernel>(t1::read_problem(item, t1::Need::Kernel)));
    } else if (kind == WorkKind::WorkloadList) {
      add_list(item, options, list);
    } else {
      add_model(item, options, constants, list);
      has_model = true;
    }
  }
  if (!has_model) refuse_model_sizes(options);
  return list;
}

OperationPtr load_workload(const std::string& item, const ModelOptions& options) {
  refuse_model_sizes(options);
  return workload_with_dtype(item, options);
}

}  // namespace kernfit
