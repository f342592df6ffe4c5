#include "cli/pictures.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/text.h"

namespace kernfit::cli {
namespace {

constexpr std::int64_t kMostPixels = std::int64_t{1} << 27;

std::vector<double> by_channel(const Arguments& arguments, const std::string& flag, double fallback,
                               std::size_t channels) {
  std::vector<double> values;
  const std::string text = arguments.text(flag).value_or(fmt::format("{}", fallback));
  for (const std::string_view piece : split(text, ',')) {
    const std::size_t slash = piece.find('/');
    const double divisor =
        slash == std::string_view::npos ? 1 : parse_number(piece.substr(slash + 1)).value_or(NAN);
    values.push_back(parse_number(piece.substr(0, slash)).value_or(NAN) / divisor);
  }
  if (values.size() == 1) values.resize(channels, values.front());
  if (values.size() != channels ||
      !std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
    throw input_error(
        "--{} takes one number or fraction, or one for each of the {} channels with commas between, not '{}'",
        flag, channels, printable(text));
  return values;
}

}  // namespace

std::vector<Flag> picture_flags() {
  return {
      {"image-size", "N",
       "for pictures among the samples: scale the shorter side to N and crop the middle (default: stretch to "
       "the input)"},
      {"image-mean", "R,G,B", "what is taken from their pixels, which run from 0 to 255 (default 0)"},
      {"image-scale", "R,G,B",
       "what they are then multiplied by, such as 1/58.4 (default 1/255, and 1 for an input of integers)"}};
}

bool is_picture(const std::filesystem::path& file) {
  return std::ranges::count(std::array{".jpg", ".jpeg", ".png", ".bmp"},
                            lower_case(file.extension().string())) > 0;
}

PictureReader::PictureReader(const Arguments& arguments, Shape shape, DType dtype)
    : shape_(std::move(shape)), dtype_(dtype), shorter_side_(arguments.integer("image-size", 1, 16384)) {
  const auto has_channels = [&](std::size_t axis) {
    return shape_.size() == 4 && (shape_[axis] == 1 || shape_[axis] == 3);
  };
  is_planar_ = has_channels(1);
  if ((!is_planar_ && !has_channels(3)) || std::ranges::min(shape_) < 1 || std::ranges::max(shape_) > 16384)
    throw input_error(
        "pictures need an input of 1 or 3 channels and a known size, not {}; give --shape, or arrays",
        shape_text(shape_));
  shape_[0] = 1;
  channels_ = static_cast<int>(shape_[is_planar_ ? 1 : 3]);
  height_ = static_cast<int>(shape_[is_planar_ ? 2 : 1]);
  width_ = static_cast<int>(shape_[is_planar_ ? 3 : 2]);
  if (shorter_side_.value_or(INT32_MAX) < std::max(height_, width_))
    throw input_error("--image-size must be at least {}, the input's longer side", std::max(height_, width_));
  mean_ = by_channel(arguments, "image-mean", 0, static_cast<std::size_t>(channels_));
  scale_ = by_channel(arguments, "image-scale", is_integer(dtype) ? 1 : 1.0 / 255, mean_.size());
}

HostTensor PictureReader::read(const std::filesystem::path& file) const {
  int width = 0;
  int height = 0;
  if (stbi_info(file.c_str(), &width, &height, nullptr) != 0 && std::int64_t{width} * height > kMostPixels)
    throw input_error("{} has more than {} pixels", file.string(), kMostPixels);
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(file.c_str(), &width, &height, nullptr, channels_), stbi_image_free);
  if (!pixels) throw input_error("{} cannot be read as a picture: {}", file.string(), stbi_failure_reason());

  // The share of each side that the crop keeps.
  const auto kept = [&](int wanted, int side) {
    return shorter_side_ ? static_cast<float>(1.0 * wanted * std::min(width, height) /
                                              static_cast<double>(*shorter_side_ * side))
                         : 1.0F;
  };
  const float across = kept(width_, width);
  const float down = kept(height_, height);
  HostTensor tensor{dtype_, shape_};
  std::vector<stbi_uc> resized(static_cast<std::size_t>(tensor.elements()));
  if (stbir_resize_region(pixels.get(), width, height, 0, resized.data(), width_, height_, 0,
                          STBIR_TYPE_UINT8, channels_, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                          STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE,
                          STBIR_COLORSPACE_LINEAR, nullptr, (1 - across) / 2, (1 - down) / 2,
                          (1 + across) / 2, (1 + down) / 2) == 0)
    throw input_error("{} cannot be resized", file.string());
  const std::size_t channels = mean_.size();
  const std::size_t plane = resized.size() / channels;
  for (std::size_t i = 0; i < resized.size(); ++i) {
    const std::size_t channel = is_planar_ ? i / plane : i % channels;
    tensor.append((resized[is_planar_ ? i % plane * channels + channel : i] - mean_[channel]) *
                  scale_[channel]);
  }
  return tensor;
}

}  // namespace kernfit::cli
