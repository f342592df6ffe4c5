#include "cli/search_flags.h"

#include <set>

#include "cli/work.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"

namespace kernfit::cli {

std::vector<Flag> with_search_flags(std::vector<Flag> others) {
  others.insert(
      others.end(),
      {{"seed", "N", "seeds the search and the test data (default 0)"},
       {"strategy", "NAME", "bayes (the default, which learns from each trial), random or exhaustive"},
       {"family", "NAME,...", "search only these families of schedules, in the tasks that have any of them"},
       {"replay", "FILE",
        "for a T1 file: take times from these T4 results or this cache of Kernel Tuner's, not from a GPU"}});
  return others;
}

SearchOptions search_options(const Arguments& arguments) {
  const std::optional<std::string> typed = arguments.text("family");
  return {.seed = static_cast<std::uint64_t>(arguments.integer("seed", 0, INT64_MAX).value_or(0)),
          .strategy = parse_strategy(arguments.text("strategy").value_or("default")),
          .families = typed ? mapped(split(*typed, ','), lower_case) : std::vector<std::string>()};
}

void require_families(const SearchOptions& options, const std::vector<Task>& tasks, const Target& target) {
  if (options.families.empty()) return;
  std::set<std::string> present;
  for (const Task& task : tasks) {
    for (const Space& space : task.operation->spaces(target)) present.insert(space.family);
  }
  present.erase("");
  std::vector<std::string> absent = options.families;
  std::erase_if(absent, [&](const std::string& name) { return present.contains(name); });
  if (absent.empty()) return;
  const std::string message =
      fmt::format("--family: on {}, no task has '{}'; they have {}", target.name,
                  printable(joined(absent, "' or '")), present.empty() ? "none" : joined(present, ", "));
  if (absent.size() == options.families.size()) throw InputError(message);
  print_err("note: {}\n", message);
}

void adopt_file_settings(const std::vector<Task>& tasks, TuneOptions& options) {
  if (tasks.size() == 1) adopt_default_budget(*tasks.front().operation, options);
  for (const Task& task : tasks) {
    if (const std::string notice = task.operation->check_notice(); !notice.empty())
      print_err("note: {}\n", notice);
  }
}

Replay open_replay(const Arguments& arguments, TuneOptions& options) {
  if (arguments.positional().size() != 1 || kind_of_work(arguments.positional().front()) != WorkKind::T1File)
    throw InputError("--replay takes one piece of work: the T1 file of the problem that was recorded");
  for (const char* flag : {"remote", "shard", "family"}) {
    if (arguments.has(flag)) throw input_error("--replay measures nothing, so --{} has no use", flag);
  }
  t1::Problem read = t1::read_problem(arguments.positional().front(), t1::Need::SpaceOnly);
  // The recording alone decides what fails, so the verifier gets no launch to look at.
  read.kernel.reset();
  const auto problem = std::make_shared<const T1Kernel>(std::move(read));
  adopt_default_budget(*problem, options);

  const std::filesystem::path path = arguments.required("replay");
  t1::Recording recording(path, problem->space());
  const std::string name = printable(path.filename().string());
  Context context = replay_context(*problem, recording, name, options.search);
  if (const auto target = arguments.text("target")) context.target = find_target(*target).name;
  print_err("Replaying {} from {}: nothing is compiled or run.\n", problem->label(), name);
  return {problem, std::move(recording), std::move(context)};
}

}  // namespace kernfit::cli
