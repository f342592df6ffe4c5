#pragma once

#include <memory>
#include <optional>

#include "core/space.h"
#include "search/point.h"

namespace kernfit {

/// Chooses one task's trials. Several may be under way at once, and answers come in any order. The same seed
/// and the same calls give the same trials.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Never the same config twice. Nothing when none is left.
  virtual std::optional<Config> propose() = 0;

  /// A config's time, or nothing for a rejected one. It need not have been proposed: a resumed run replays
  /// its log.
  virtual void report(const Config& config, std::optional<double> time_us) = 0;

  /// Takes a config out of the search without an answer, since it says nothing about those around it.
  virtual void skip(const Config& config) = 0;

  /// A config that did well on a task of a similar shape. It is tried early unless the estimates are against
  /// it.
  virtual void favour(const Config& /*config*/) {}

  /// A config that did well on the same task elsewhere, to try first. False where it is not taken, such as
  /// for one from outside the spaces or one that was tried.
  virtual bool suggest(const Config& /*config*/) { return false; }
};

/// What other tasks have taught: for each point, the logarithm of its likely time over its estimate.
using Correction = std::function<std::vector<float>(const Space&, std::span<const Point>)>;

enum class StrategyKind {
  /// Expected improvement under a Gaussian process, which starts from the estimates where the spaces have
  /// them.
  Bayes,
  Random,
  Exhaustive,
};

std::string_view to_string(StrategyKind kind);

/// Throws InputError.
StrategyKind parse_strategy(std::string_view name);

std::unique_ptr<Strategy> make_strategy(StrategyKind kind, std::vector<Space> spaces, std::uint64_t seed,
                                        const Correction& correction = {});

/// Either all of the spaces have estimates, or there is only one.
std::unique_ptr<Strategy> make_bayes_search(std::vector<Space> spaces, std::uint64_t seed,
                                            const Correction& correction);

}  // namespace kernfit
