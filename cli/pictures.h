#pragma once

#include "cli/arguments.h"
#include "model/graph/graph.h"

namespace kernfit::cli {

std::vector<Flag> picture_flags();
bool is_picture(const std::filesystem::path& file);

/// Turns JPEG, PNG and BMP files into a model's input, as the flags say.
class PictureReader {
 public:
  /// `shape` is NCHW or NHWC, with 1 or 3 channels. Throws InputError otherwise, and for a bad flag.
  PictureReader(const Arguments& arguments, Shape shape, DType dtype);

  /// A batch of one. Throws InputError, naming the file.
  [[nodiscard]] HostTensor read(const std::filesystem::path& file) const;

 private:
  Shape shape_;
  DType dtype_;
  bool is_planar_ = true;
  int channels_ = 3;
  int height_ = 1;
  int width_ = 1;
  std::optional<std::int64_t> shorter_side_;
  std::vector<double> mean_;
  std::vector<double> scale_;
};

}  // namespace kernfit::cli
