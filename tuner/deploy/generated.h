#pragma once

#include "model/lowering/network.h"
#include "tuner/tune/candidate.h"

namespace kernfit {

/// A generated job through the same schedule, verifier and emitter as a tuned one: a thread for each element.
Outcome<Emitted> emit_generated(const lowering::Network::Job& job, const lowering::Network& network,
                                const Target& target);

}  // namespace kernfit
