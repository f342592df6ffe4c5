#pragma once

#include "interop/t1/arguments.h"
#include "interop/t1/kernel_source.h"
#include "interop/t1/launch_sizes.h"

namespace kernfit::t1 {

struct Kernel {
  KernelSource source;
  LaunchSizes sizes;
  KernelArguments arguments;
  /// Whether the file has a ProblemSize, which marks it as Kernel Tuner's.
  bool is_kernel_tuners = false;
};

/// What a T1 file says.
struct Problem {
  /// The kernel's name, in letters, digits and underscores.
  std::string name;
  /// Changes with the space, the launch, the source and the data, but not with where the files are.
  std::string id;
  ConfigSpace space;
  /// Empty for a problem that can only be replayed.
  std::optional<Kernel> kernel;
  std::optional<std::int64_t> trials;
  std::optional<double> seconds;
};

enum class Need {
  Kernel,
  /// The kernel may be missing, or be written in another language.
  SpaceOnly,
};

/// Throws InputError, which names the key at fault.
Problem read_problem(const std::filesystem::path& path, Need need);
/// The same, for JSON whose files are named from `folder`.
Problem read_problem(const Entry& root, const std::filesystem::path& folder, Need need);

}  // namespace kernfit::t1
