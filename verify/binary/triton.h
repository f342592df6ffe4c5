#pragma once

#include <filesystem>

#include "verify/known_launch.h"

namespace kernfit {

/// The launch that Triton records in NAME.json, beside a kernel's NAME.cubin and NAME.ptx. Nothing where
/// there is no such file, or it is not Triton's. Throws InputError for a damaged one.
std::optional<KnownLaunch> triton_launch(const std::filesystem::path& kernel_file);

}  // namespace kernfit
