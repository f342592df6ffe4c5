#pragma once

// A user's input tensors, from --input and --samples.

#include "cli/arguments.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {

/// The values of --input for a model with these inputs. A bare .npz file gives all that it has. Throws
/// InputError.
Tensors inputs_of(const std::vector<std::string>& flags, const std::vector<std::string>& names);

/// The .npz and .npy files of a folder, in the order of their names, or one such file. Throws InputError for
/// none.
std::vector<std::filesystem::path> sample_files(const std::filesystem::path& folder);

/// A tensor for each of these inputs. Throws InputError, naming the file.
Tensors read_sample(const std::filesystem::path& file, const std::vector<std::string>& names);

}  // namespace kernfit::cli
