#pragma once

#include "kernels/ops/tunable.h"
#include "measure/rpc/worker_client.h"

namespace kernfit {

/// What a worker needs to check a task's candidates on inputs of one kind. It must not outlive `tunable`.
TaskData task_data(const Tunable& tunable, const VerifiedBinary& reference, CheckKind kind,
                   std::uint32_t seed);

}  // namespace kernfit
