#include "kernels/ops/operation.h"

#include <algorithm>

#include "core/host_tensor.h"
#include "core/text.h"
#include "kernels/ir/lower.h"

namespace kernfit {
namespace {

std::vector<Knob> knobs_of(const Family& family, std::int64_t sms) {
  std::vector<Knob> knobs = family.knobs;
  if (family.persistent) knobs.push_back({"sms", {sms}});
  return knobs;
}

/// A config may be for a board of any size. One whose `sms` is missing or absurd fails to decode.
std::int64_t sms_of(const Config& config) {
  const auto entry = config.find("sms");
  if (entry == config.end()) return 1;
  if (const auto* whole = std::get_if<std::int64_t>(&entry->second))
    return std::clamp<std::int64_t>(*whole, 1, INT32_MAX);
  const auto* number = std::get_if<double>(&entry->second);
  return number != nullptr && *number >= 1 && *number <= INT32_MAX ? static_cast<std::int64_t>(*number) : 1;
}

}  // namespace

HostInputs::HostInputs(Check data) : check(std::move(data)) {
  for (const auto& [name, fill] : check.fills) buffers[name] = std::bind_front(&Fill::at, fill);
  for (const auto& [name, bytes] : check.contents) {
    if (name.starts_with("scales"))
      buffers[name] = std::bind_front(&HostTensor::at, HostTensor{.bytes = bytes});
  }
}

std::pair<const Family&, std::vector<std::int64_t>> Operation::decode(const Config& config) const {
  for (const Family& family : families_) {
    if (auto values = Space{std::string(family.name), knobs_of(family, sms_of(config))}.values_of(config))
      return {family, *values};
  }
  throw input_error("'{}' is no config of {}", printable(to_string(config)), op());
}

double Operation::roofline_us(const Target& target) const {
  double saving = 1;
  for (const Family& family : families_) {
    if (family.suits(target)) saving = std::max(saving, family.flop_saving);
  }
  return roofline_.bound_us(static_cast<double>(flops()) / saving, operands(), target);
}

std::vector<Space> Operation::spaces(const Target& target) const {
  std::vector<Space> suited;
  for (const Family& family : families_) {
    if (!family.suits(target)) continue;
    suited.push_back(costed_space(std::string(family.name), knobs_of(family, target.sm_count),
                                  std::bind_front(family.cost, target), target));
    if (!family.other_kernels_us) continue;
    suited.back().estimate = [costed = std::move(suited.back().estimate), others = family.other_kernels_us,
                              target](KnobValues values) -> std::optional<double> {
      const std::optional<double> time = costed(values);
      return time ? std::optional(*time + others(target, values)) : std::nullopt;
    };
  }
  return suited;
}

Schedule Operation::schedule(const Config& config) const {
  const auto [family, values] = decode(config);
  return family.schedule(values);
}

double Operation::predict(const Config& config, const Binary& binary, const Target& target) const {
  const auto [family, values] = decode(config);
  std::optional<KernelCost> cost = family.cost(target, values);
  if (!cost) throw input_error("'{}' breaks a rule of its space", to_string(config));
  const auto named = std::ranges::find(binary.kernels, family.costed_kernel, &KernelResources::name);
  const KernelResources& kernel = named != binary.kernels.end() ? *named : binary.kernels.at(0);
  cost->registers = kernel.registers;
  cost->spilled = kernel.stack;
  return estimate_us(*cost, target) + (family.other_kernels_us ? family.other_kernels_us(target, values) : 0);
}

Routine Operation::fit_routine(const Stage& stage) const {
  for (const Family& family : families_) {
    if (family.routine == stage.called) return family.fit(stage);
  }
  const auto names = names_in(families_, &Family::routine);
  throw BrokenRule(fmt::format("{} has no such routine; {}", op(), suggest(stage.called, names)));
}

Program Operation::loop_nest(std::vector<Buffer> buffers, const Loops& parallel, const Loops& reduced) const {
  Program program{.stages = {Stage{.name = std::string(op())}}, .plan = {.buffers = std::move(buffers)}};
  Stage& stage = program.stages.front();
  for (const auto& [name, extent] : parallel) stage.add_loop({.name = name, .extent = extent});
  for (const auto& [name, extent] : reduced)
    stage.add_loop({.name = name, .extent = extent, .parallel = false});
  return program;
}

Outcome<Emitted> Operation::emit(const Config& config, const Target& target) const {
  return emit_schedule(*this, schedule(config), target);
}

Outcome<Program> lower(const Operation& operation, const Schedule& schedule) {
  return lower(operation.program(), schedule,
               [&](const Stage& stage) { return operation.fit_routine(stage); });
}

Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target) {
  return emit_program(lower(operation, schedule), target);
}

}  // namespace kernfit
