#pragma once

#include "core/files.h"
#include "core/text.h"
#include "kernfit/errors.h"

namespace kernfit {

/// The bytes to which the cubin cache is cut back when a run starts. Throws InputError.
inline std::uintmax_t cache_limit() {
  const std::string given = environment("KERNFIT_CACHE_MIB");
  const std::int64_t mib = trim(given).empty() ? 1024 : parse_integer(trim(given)).value_or(-1);
  if (mib < 0 || mib > INT32_MAX)
    throw InputError("KERNFIT_CACHE_MIB takes a whole number of MiB, not '" + printable(given) + "'");
  return static_cast<std::uintmax_t>(mib) << 20;
}

}  // namespace kernfit
