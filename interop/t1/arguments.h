#pragma once

#include <filesystem>

#include "core/check.h"
#include "core/plan.h"
#include "interop/t1/parameters.h"

namespace kernfit::t1 {

/// A T1 file's Arguments and ReferenceArguments, as a plan without launches and the data for it.
struct KernelArguments {
  Plan plan;
  /// The buffers and scalars that the kernel takes, in order.
  std::vector<std::string> passed;
  /// Of the arguments whose MemoryType is Local.
  std::int64_t dynamic_shared = 0;
  Check check;
  /// The fills that the file gives no seed.
  std::vector<std::string> unseeded;
  /// Whether `check` holds the expected outputs.
  bool has_references = false;
};

/// `folder` is where data files are, and `code` all of the kernel's source. Throws InputError.
KernelArguments read_arguments(const Entry& kernel, const Parameters& parameters,
                               const std::filesystem::path& folder, std::string_view code);

}  // namespace kernfit::t1
