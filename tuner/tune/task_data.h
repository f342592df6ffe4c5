#pragma once

#include "kernels/ops/operation.h"
#include "measure/rpc/worker_client.h"

namespace kernfit {

/// The inputs of one kind for an operation, with its compiled reference.
TaskData task_data(const Operation& operation, const VerifiedBinary& reference, CheckKind kind,
                   std::uint32_t seed);

}  // namespace kernfit
