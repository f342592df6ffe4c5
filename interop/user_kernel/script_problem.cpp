#include "interop/user_kernel/script_problem.h"

namespace kernfit {
namespace {

/// A worker's task needs an output, so this gives it one that the kernel never sees.
void compare_nothing(t1::KernelArguments& arguments) {
  for (Buffer& buffer : arguments.plan.buffers) {
    if (buffer.role == BufferRole::Output) buffer.role = BufferRole::Scratch;
  }
  const Buffer start{.name = "no answer at the start", .shape = {1}};
  const Buffer output{.name = "no answer", .role = BufferRole::Output, .shape = {1}, .starts_as = start.name};
  for (const Buffer& buffer : {start, output}) {
    arguments.plan.buffers.push_back(buffer);
    arguments.check.fills[buffer.name] = {.magnitude = 0};
  }
  arguments.check.tolerances.clear();
  arguments.has_references = true;
}

}  // namespace

t1::Problem script_problem(const Message& opening) {
  t1::Problem problem = t1::read_problem(t1::Entry(opening.head.at("problem"), "problem"),
                                         text_at(opening.head, "folder"), t1::Need::Kernel);
  if (!problem.kernel) throw std::logic_error("the problem has no kernel");
  t1::KernelArguments& arguments = problem.kernel->arguments;
  if (!arguments.has_references) compare_nothing(arguments);
  // T1 has either an absolute or a relative threshold, and `allclose` has both.
  for (const Buffer& buffer : arguments.plan.buffers) {
    if (buffer.role == BufferRole::Output && !is_integer(buffer.dtype))
      arguments.check.tolerances[buffer.name].relative = static_cast<float>(number_at(opening.head, "rtol"));
  }
  return problem;
}

Space script_space(Space space, const Message& opening) {
  if (opening.bytes.empty()) return space;
  Condition table{.may_hold = [](KnobValues /*low*/, KnobValues /*high*/) { return true; },
                  .cost = 1 + std::ssize(space.knobs)};
  // For each knob, how far into the table each of its values moves.
  std::vector<std::map<std::int64_t, std::size_t>> offsets(space.knobs.size());
  std::size_t stride = 1;
  for (std::size_t knob = space.knobs.size(); knob-- > 0;) {
    const JsonArray& axis = opening.head.at("axes").at(knob).as_array();
    for (std::size_t i = 0; i < axis.size(); ++i) {
      const KnobValue label = config_from_json(JsonObject{{"value", axis[i]}}).at("value");
      if (const auto value = space.knobs[knob].value_for(label)) offsets[knob][*value] = i * stride;
    }
    stride *= axis.size();
    table.knobs.insert(table.knobs.begin(), knob);
  }
  table.holds = [offsets, allowed = std::make_shared<const std::string>(opening.bytes)](KnobValues values) {
    std::size_t place = 0;
    for (std::size_t knob = 0; knob < offsets.size(); ++knob) place += offsets[knob].at(values[knob]);
    return allowed->at(place) != 0;
  };
  space.conditions.push_back(std::move(table));
  return space;
}

}  // namespace kernfit
