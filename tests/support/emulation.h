#pragma once

#include "tuner/tune/candidate.h"

namespace kernfit::test {

/// Runs a plan in the emulator, in both orders of threads, on buffers of exactly their size, and compares
/// every output with the CPU's. Gives what went wrong, or an empty text.
std::string emulate(const Operation& operation, const Emitted& emitted, const Target& target,
                    CheckKind kind = CheckKind::Exact);

/// Throws with the findings unless the schedule passes the verifier.
Emitted emit_or_throw(const Operation& operation, const Schedule& schedule, const Target& target);

}  // namespace kernfit::test
