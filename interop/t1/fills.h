#pragma once

#include <filesystem>

#include "core/check.h"
#include "core/plan.h"
#include "interop/t1/entry.h"

namespace kernfit::t1 {

/// Throws InputError unless the type can hold the value.
void check_fits(DType dtype, double value, const Entry& entry);

/// Reads FillType and its companions into the check, under the buffer's name. True for random data without a
/// RandomSeed. Throws InputError.
bool read_fill(const Entry& argument, const Buffer& buffer, const std::filesystem::path& folder,
               Check& check);

/// A file that a T1 file in `folder` names: there, one folder up or in the working folder, as other tuners
/// look. Throws InputError.
std::filesystem::path find_named_file(const Entry& name, const std::filesystem::path& folder);

}  // namespace kernfit::t1
