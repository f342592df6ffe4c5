#pragma once

#include <optional>

#include "kernfit/config.h"

namespace kernfit {

/// Chooses one task's trials. Several may be under way at once, and answers come in any order.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Never the same config twice. Nothing when none is left, until an answer opens more.
  virtual std::optional<Config> propose() = 0;

  /// A config's time, or nothing for a rejected one. It need not have been proposed: a resumed run replays
  /// its log.
  virtual void report(const Config& config, std::optional<double> time_us) = 0;

  /// A config that did well on a similar task, to try early. One from outside the spaces is ignored.
  virtual void suggest(const Config& config) = 0;
};

}  // namespace kernfit
