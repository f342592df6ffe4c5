#include "interop/t1/problem.h"

#include <algorithm>
#include <cmath>

#include "core/files.h"
#include "core/hash.h"
#include "kernfit/errors.h"
#include "search/point.h"

namespace kernfit::t1 {
namespace {

std::string name_of(const Entry& root) {
  const std::optional<Entry> kernel = root.find("KernelSpecification");
  const std::optional<Entry> entry = kernel ? kernel->find("KernelName") : std::nullopt;
  std::string name = entry ? entry->text().substr(0, 80) : "";
  name = name.substr(0, name.find_first_of("<("));
  std::ranges::replace_if(name, [](char letter) { return !is_identifier(std::string{'_', letter}); }, '_');
  return name.empty() ? "kernel" : name;
}

Kernel read_kernel(const Entry& entry, const ConfigSpace& space, const std::filesystem::path& folder) {
  entry.refuse_slips({"Language", "KernelName", "KernelFile", "CompilerOptions", "GlobalSize",
                      "GlobalSizeType", "LocalSize", "ProblemSize", "GridDivX", "GridDivY", "GridDivZ",
                      "SharedMemory", "Arguments", "ReferenceArguments"});
  KernelSource source = read_kernel_source(entry, folder);
  LaunchSizes sizes(entry, space);
  KernelArguments arguments = read_arguments(entry, *space.parameters(), folder, source.with_headers);
  return {std::move(source), std::move(sizes), std::move(arguments), entry.find("ProblemSize").has_value()};
}

/// A digest of what was read rather than of the text, so that reformatting the file loses no trial.
std::string space_id(const Entry& root, const Space& space) {
  std::string id;
  for (const Knob& knob : space.knobs) {
    id = digest({id,
                 knob.name,
                 {reinterpret_cast<const char*>(knob.values.data()), std::span(knob.values).size_bytes()}});
    for (const KnobValue& label : knob.labels) id = digest({id, macro_text(label)});
  }
  for (const Entry& condition : root.at("ConfigurationSpace").elements_at("Conditions"))
    id = digest(
        {id, json_text((condition.json().is_string() ? condition : condition.at("Expression")).json())});
  return id;
}

/// The same in whatever order and letter case the axes are named.
std::string canonical_text(const Entry& entry) {
  if (!entry.json().is_object()) return json_text(entry.json());
  std::string text;
  for (const char* axis : {"X", "Y", "Z"}) {
    const std::optional<Entry> size = entry.find(axis);
    text += (size ? json_text(size->json()) : "") + ",";
  }
  return text;
}

std::string kernel_id(const Entry& entry, const Kernel& kernel) {
  const KernelArguments& arguments = kernel.arguments;
  std::string id = digest({kernel.source.with_headers, kernel.source.kernel,
                           json_text(to_json(arguments.plan)), json_text(to_json(arguments.check)),
                           json_text(to_json(arguments.passed)), std::to_string(arguments.dynamic_shared)});
  for (const auto& contents : arguments.check.contents) id = digest({id, contents.second});
  for (const char* key : {"CompilerOptions", "GlobalSize", "GlobalSizeType", "LocalSize", "ProblemSize",
                          "GridDivX", "GridDivY", "GridDivZ", "SharedMemory"}) {
    const std::optional<Entry> part = entry.find(key);
    if (part) id = digest({id, key, canonical_text(*part)});
  }
  // The first release launched such a problem by its GlobalSize, so its trials are of another grid.
  const auto lacks = [&](const char* key) { return entry.elements_at(key).empty(); };
  if (!lacks("ProblemSize") && !lacks("GlobalSize") && lacks("GridDivX") && lacks("GridDivY") &&
      lacks("GridDivZ"))
    id = digest({id, "by ProblemSize"});
  return id;
}

/// Counts a small space, and estimates a large one from a sample.
double valid_configs(const Space& space) {
  constexpr int kDraws = 100000;
  double size = 1;
  for (const Knob& knob : space.knobs) size *= static_cast<double>(knob.values.size());
  Random random(0);
  Point point(space.knobs.size());
  double valid = 0;
  for (int draw = 0; draw < std::min<double>(size, kDraws); ++draw) {
    for (std::size_t digits = static_cast<std::size_t>(draw), i = 0; i < point.size();
         digits /= space.knobs[i++].values.size()) {
      const Point& values = space.knobs[i].values;
      point[i] = values[size > kDraws ? random.below(values.size()) : digits % values.size()];
    }
    valid += space.allows(point) ? 1 : 0;
  }
  return valid * std::max(size / kDraws, 1.0);
}

void read_budget(const Entry& root, Problem& problem) {
  for (const Entry& budget : root.elements_at("Budget")) {
    const std::string_view type =
        budget.at("Type").choice({"ConfigurationCount", "TuningDuration", "ConfigurationFraction"});
    const double value = budget.at("BudgetValue").number();
    if (value <= 0 || value > 1e9) budget.at("BudgetValue").refuse("it must be above 0, and at most 1e9");
    if (type == "TuningDuration") {
      problem.seconds = value;
      continue;
    }
    const double count = type == "ConfigurationCount" ? value : value * valid_configs(problem.space.space());
    problem.trials = static_cast<std::int64_t>(std::clamp(std::ceil(count), 1.0, 1e9));
  }
}

}  // namespace

Problem read_problem(const std::filesystem::path& path, Need need) {
  const Json json = parse_lenient_json(read_text_file(path), path);
  return read_problem(Entry(json, path), path.parent_path(), need);
}

Problem read_problem(const Entry& root, const std::filesystem::path& folder, Need need) {
  if (root.find("results") || root.find("cache"))
    root.refuse(
        "these are T4 results or Kernel Tuner's cache; name the T1 problem, and give this file to --replay");
  Problem problem{.name = name_of(root), .space = ConfigSpace(root)};
  problem.id = space_id(root, problem.space.space());
  read_budget(root, problem);
  try {
    const Entry entry = root.at("KernelSpecification");
    const Kernel& kernel = problem.kernel.emplace(read_kernel(entry, problem.space, folder));
    problem.id = digest({problem.id, kernel_id(entry, kernel)});
  } catch (const InputError&) {
    if (need == Need::Kernel) throw;
  }
  problem.id.resize(12);
  return problem;
}

}  // namespace kernfit::t1
