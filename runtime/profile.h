#pragma once

#include "runtime/session.h"

namespace kernfit {

struct Profile {
  /// For each layer, what it adds to all layers before it, so that it meets the data and the cache of a real
  /// run.
  std::vector<double> layers_us;
  /// Of the whole model, in runs back to back.
  double latency_us = 0;
  /// For each generated kernel, its time in runs of its own, as a tuned layer is timed. 0 for the others.
  std::vector<double> alone_us;
};

/// The session must have run once.
Profile profile_of(Session& session, Device& device);

}  // namespace kernfit
