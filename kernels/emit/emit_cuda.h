#pragma once

#include <string>

#include "kernels/verify/verify.h"

namespace kernfit {

/// One self-contained CUDA file: the routines that the program calls, then a kernel for each stage.
std::string emit_cuda(const VerifiedProgram& verified);

}  // namespace kernfit
