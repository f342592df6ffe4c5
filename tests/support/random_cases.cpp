#include "tests/support/random_cases.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernfit/errors.h"
#include "search/strategy.h"
#include "tests/support/random_workloads.h"

namespace kernfit::test {
namespace {

std::optional<Config> random_config(const Space& space, Dice& dice) {
  std::vector<std::int64_t> values(space.knobs.size());
  for (int attempt = 0; attempt < 20000; ++attempt) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = dice.one_of(space.knobs[i].values);
    if (space.estimate(values)) return space.config_of(values);
  }
  return std::nullopt;
}

}  // namespace

RandomCase random_case(const std::string& op, const std::string& family, const Target& target,
                       std::int64_t most_flops, std::uint64_t seed) {
  Dice dice(seed);
  while (true) {
    OperationPtr operation;
    try {
      operation = parse_workload(random_workload(op, family, most_flops > 100000000, dice));
    } catch (const InputError&) {
      continue;
    }
    const std::vector<Space> spaces = operation->spaces(target);
    const auto space = std::ranges::find(spaces, family, &Space::family);
    if (operation->flops() > most_flops || space == spaces.end()) continue;
    const std::optional<Config> config = random_config(*space, dice);
    if (!config) continue;
    Candidate candidate = make_candidate(*operation, *config, target);
    if (auto* emitted = std::get_if<Emitted>(&candidate.emitted))
      return {operation, *config, std::move(*emitted)};
    // A space may hold configs that are too large for a board, but never ones that its own routine refuses.
    const Finding& finding = std::get<Rejection>(candidate.emitted).findings.front();
    if (finding.verdict != Verdict::ResourceOverflow)
      throw std::logic_error(to_string(*config) + ": " + finding.message);
  }
}

Candidate first_candidate(const Operation& operation, const Target& target) {
  const std::unique_ptr<Strategy> search = make_strategy(StrategyKind::Bayes, operation.spaces(target), 0);
  while (const std::optional<Config> config = search->propose()) {
    Candidate candidate = make_candidate(operation, *config, target);
    if (std::holds_alternative<Emitted>(candidate.emitted)) return candidate;
    search->skip(*config);
  }
  throw std::logic_error("nothing fits " + operation.workload());
}

std::vector<std::string> field_convolutions(bool full_size) {
  const int side = full_size ? 28 : 5;
  return {
      full_size ? "conv2d:c=80,h=73,k=192,r=3" : "conv2d:c=80,h=13,k=24,r=3",
      fmt::format("conv2d:c=386,h={},k=32,r=3,pad=1", side),
      fmt::format("conv2d:c=3,h={},k=16,r=3,pad=1", side),
      fmt::format("conv2d:c=32,h={},k=1,r=3,pad=1", side),
      fmt::format("conv2d:n={},c=736,h=3,k=736,r=3,pad=1,groups=736", full_size ? 128 : 2),
      fmt::format("conv2d:n={},c=1472,h=2,k=1472,groups=736", full_size ? 128 : 1),
      "conv2d:n=2,c=1,h=4,w=20,k=8,r=3,pad=1",
      "conv2d:c=1,h=3,w=1,k=1",
      "conv2d:c=16,h=9,k=16,r=1,s=7,pad=0x3",
      "conv2d:c=16,h=9,k=16,r=7,s=1,pad=3x0",
      "conv2d:c=4,h=22,k=8,r=3,dilation=2,pad=2",
      "conv2d:c=8,h=12,k=16,r=3,stride=2,pad=0x0x1x1",
      full_size ? "conv2d:c=3,h=224,k=768,r=16,stride=16" : "conv2d:c=3,h=32,k=16,r=16,stride=16",
  };
}

}  // namespace kernfit::test
