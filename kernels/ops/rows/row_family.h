#pragma once

#include "kernels/ops/family.h"
#include "kernels/ops/rows/rows.h"

namespace kernfit {

/// Throws InputError naming the key at fault.
void validate(const Rows& rows);

/// For loops m, inner and n. `routine` brings its type, its buffers and any members of its own.
Family row_family(const Rows& rows, std::string_view name, const Routine& routine);

}  // namespace kernfit
