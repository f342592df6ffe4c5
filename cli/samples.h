#pragma once

// A user's input tensors, from --input and --samples.

#include "cli/pictures.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {

/// The values of --input for a model with these inputs. A bare .npz file gives all that it has. Throws
/// InputError.
Tensors inputs_of(const std::vector<std::string>& flags, const std::vector<std::string>& names);

/// The files of --samples: the arrays and the pictures of a folder, in the order of their names, or one such
/// file.
class Samples {
 public:
  /// Throws InputError for none. `shapes` are those of --shape.
  Samples(const Arguments& arguments, const std::vector<DeclaredTensor>& inputs,
          const std::map<std::string, Shape>& shapes);

  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return files_; }
  /// A tensor for each input. Throws InputError, naming the file.
  [[nodiscard]] Tensors read(const std::filesystem::path& file) const;

 private:
  std::vector<std::filesystem::path> files_;
  std::vector<std::string> names_;
  std::optional<PictureReader> pictures_;
};

}  // namespace kernfit::cli
