#pragma once

#include "interop/user_kernel/t1_kernel.h"
#include "measure/rpc/frame.h"

namespace kernfit {

/// The problem in a script's first message. Unlike a T1 file's, it has no outputs compared unless it brings
/// references, since a script's parameters may change what the kernel computes. Throws InputError.
t1::Problem script_problem(const Message& opening);

/// The problem's space, without what the script's own restrictions rule out. The payload has a byte for each
/// point of the product of the lists under `axes`, the last of which runs fastest.
Space script_space(Space space, const Message& opening);

}  // namespace kernfit
