
#include <algorithm>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/reference.h"
#include "cli/shared_flags.h"
#include "core/terminal.h"
#include "core/text.h"

namespace kernfit::cli {
namespace {

Json tasks_json(const TaskList& list) {
  JsonArray tasks;
  JsonArray alternatives;
  JsonArray others;
  for (const auto& [operation, count, is_alternative] : list.tasks()) {
    (is_alternative ? alternatives : tasks)
        .push_back(JsonObject{{"workload", operation->workload()},
                              {"op", operation->op()},
                              {"count", count},
                              {"flops", operation->flops()}});
  }
  for (const auto& [op, count] : list.other_ops()) others.push_back(JsonObject{{"op", op}, {"count", count}});
  return {{"tasks", tasks},
          {"alternatives", alternatives},
          {"ranged", array_of(list.ranged(), [](const auto& entry) { return Json(entry.first); })},
          {"other_ops", others},
          {"notices", to_json(list.notices())},
          {"buildable", list.blockers().empty()},
          {"blockers", to_json(list.blockers())}};
}

void print_tasks(const TaskList& list) {
  Table table({">count", ">MFLOP", "workload"});
  std::int64_t layers = 0;
  double flops = 0;
  for (const auto& [operation, count, is_alternative] : list.tasks()) {
    const auto each = static_cast<double>(operation->flops());
    table.add({fmt::format(fmt::runtime(is_alternative ? "({})" : "{}"), count), figure(each / 1e6),
               operation->workload()});
    if (is_alternative) continue;
    layers += count;
    flops += each * static_cast<double>(count);
  }
  if (layers > 0) table.print();
  print_out("{} for {}, {} GFLOP in all\n", counted(std::ssize(list.tasks()), "task"),
            counted(layers, "layer"), figure(flops / 1e9));
  if (std::ranges::any_of(list.tasks(), &Task::is_alternative))
    print_out(
        "A count in brackets is of a fused form, which stands in for other tasks where it is faster.\n");
  if (!list.ranged().empty())
    print_out("These are the largest sizes. {} of them have ranges, and are tuned at smaller ones too.\n",
              list.ranged().size());

  std::vector<std::string> others;
  for (const auto& [op, count] : list.other_ops())
    others.push_back(fmt::format("{} {}", count, printable(op)));
  if (!others.empty()) print_out("not tuned: {}\n", fmt::join(others, ", "));
  if (!list.blockers().empty()) print_out("It cannot be built:{}\n", blockers_text(list));
}

ExitCode run(const Arguments& arguments) {
  const TaskList list = work_of(arguments, sampled_options(arguments));
  arguments.has("json") ? print_json(tasks_json(list)) : print_tasks(list);
  return kDone;
}

}  // namespace

Subcommand tasks_command() {
  return {"tasks", "WORK...", "list what would be tuned, and whether the model can be built",
          with_model_flags({constant_flag()}), run};
}

}  // namespace kernfit::cli
