#include "interop/t1/config_space.h"

#include <fmt/format.h>

#include "search/solver.h"

namespace kernfit::t1 {
namespace {

constexpr std::size_t kMostConditions = 256;

// In steps of evaluation, of which a core does about fifty million a second.
constexpr std::int64_t kEffortForAPoint = 40'000'000;
constexpr std::int64_t kEffortForBlame = 20'000'000;
constexpr std::int64_t kEffortForFailures = 8'000'000;

}  // namespace

ConfigSpace::ConfigSpace(const Entry& root) {
  root.refuse_slips({"ConfigurationSpace", "KernelSpecification", "Budget"});
  const Entry entry = root.at("ConfigurationSpace");
  entry.refuse_slips({"TuningParameters", "Conditions"});
  parameters_ = std::make_shared<const Parameters>(read_parameters(root));
  space_.knobs = parameters_->knobs;

  std::vector<Formula> formulas;
  for (const Entry& condition : entry.elements_at("Conditions")) {
    if (formulas.size() == kMostConditions)
      condition.refuse(fmt::format("there may be at most {} conditions", kMostConditions));
    formulas.emplace_back(condition.json().is_string() ? condition : condition.at("Expression"), parameters_);
    space_.conditions.push_back(formulas.back().as_condition());
  }
  // One condition may guard another, as `b > 0` does `a % b == 0`, in whichever order they stand.
  std::vector<Condition> guards;
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    const Condition holds = space_.conditions[i];
    const Condition fails = formulas[i].failure_condition();
    guards.push_back({holds.knobs,
                      [=](KnobValues values) { return holds.holds(values) || fails.holds(values); },
                      [=](KnobValues low, KnobValues high) {
                        return holds.may_hold(low, high) || fails.may_hold(low, high);
                      },
                      2 * holds.cost});
  }
  for (const Formula& condition : formulas) refuse_failure(condition, guards);
  refuse_if_empty(formulas);
}

void ConfigSpace::refuse_failure(const Formula& formula, std::vector<Condition> guards) const {
  const std::int64_t effort = kEffortForFailures / (std::ssize(guards) + 4);
  guards.insert(guards.begin(), formula.failure_condition());
  const Solution failure = solve(space_.knobs, guards, effort);
  // This throws, with the point and the cause.
  if (failure.point) (void)formula.size_at(*failure.point);
}

void ConfigSpace::refuse_if_empty(const std::vector<Formula>& formulas) const {
  const Solution all = solve(space_.knobs, space_.conditions, kEffortForAPoint);
  if (all.point) return;
  const auto solve_some = [&](std::size_t first, std::size_t count) {
    return solve(space_.knobs, std::span(space_.conditions).subspan(first, count),
                 kEffortForBlame / 2 / std::ssize(formulas));
  };
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    if (solve_some(i, 1).is_impossible) formulas[i].refuse("holds for no config, so it empties the space");
  }
  std::size_t last = 0;
  while (last + 1 < formulas.size() && solve_some(0, last + 1).point) ++last;
  const std::string emptiness = fmt::format("holds for no config{}, so it empties the space",
                                            last > 0 ? " that the conditions before it allow" : "");
  formulas[last].refuse(
      all.is_impossible
          ? emptiness
          : emptiness + ", as far as a search could tell; if there are a few, list their values instead");
}

std::optional<Config> ConfigSpace::default_config() const {
  std::vector<std::int64_t> values;
  for (std::size_t i = 0; i < space_.knobs.size(); ++i) {
    const std::optional<std::int64_t>& named = parameters_->defaults[i];
    if (!named && space_.knobs[i].values.size() > 1) return std::nullopt;
    values.push_back(named.value_or(space_.knobs[i].values[0]));
  }
  return space_.allows(values) ? std::optional(space_.config_of(values)) : std::nullopt;
}

Formula ConfigSpace::formula(const Entry& entry) const {
  Formula formula(entry, parameters_);
  refuse_failure(formula, space_.conditions);
  return formula;
}

}  // namespace kernfit::t1
