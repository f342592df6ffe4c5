#include "kernels/ops/chain/scale.h"

#include "core/errors.h"
#include "kernels/ops/references.h"
#include "kernels/ops/scales.h"
#include "kernels/ops/slices.h"

namespace kernfit {
namespace {

using Sizes = std::vector<std::int64_t>;

class ScaleOperation final : public Contraction {
 public:
  explicit ScaleOperation(const Scale& scale)
      : Contraction({"scale", scale.text(), text_without_epilogue(scale),
                     fmt::format("{}{}{}{}", scale.per_image ? "gate" : "scale",
                                 scale.upsample > 1 ? " upsampled" : "", scale.planar ? " nchw" : "",
                                 scale.input == DType::U8 ? " u8" : "")},
                    {}, scale.math,
                    {scale.planar ? Sizes{scale.n, scale.c, scale.input_h(), scale.input_w()}
                                  : Sizes{scale.n, scale.input_h(), scale.input_w(), scale.c},
                     scale.per_image ? Sizes{scale.n, scale.c} : Sizes{scale.c},
                     {scale.n, scale.h, scale.w, scale.c}},
                    true, scale),
        scale_(scale) {}

  [[nodiscard]] Program program() const override { return loop_nest(buffers(), {}, {}); }

  [[nodiscard]] OperationPtr with_pitches(const Pitches& pitches) const override {
    Scale sliced = scale_;
    sliced.input_pitch = pitches.input;
    return scale_.planar ? nullptr : make_scale(sliced);
  }

  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override {
    Check check = Contraction::check(kind, seed);
    if (scale_.input != DType::U8) return check;
    check.fills["input"] = byte_fill(DType::U8, check.fills["input"].seed);
    check.fills["weight"].scale /= 128;
    return check;
  }

  [[nodiscard]] Reference reference() const override {
    return reference_from("kernels/ops/chain/scale_reference.cuh", "scale_product",
                          {{"c", scale_.c},
                           {"h", scale_.h},
                           {"w", scale_.w},
                           {"upsample", scale_.upsample},
                           {"planar", flag(scale_.planar)},
                           {"per_image", flag(scale_.per_image)},
                           {"input", static_cast<int>(scale_.input)},
                           {"weight", static_cast<int>(scale_.weight())}});
  }

 protected:
  [[nodiscard]] std::vector<Buffer> buffers() const override {
    std::vector<Buffer> all = Contraction::buffers();
    all[0].dtype = scale_.input;
    all[1].dtype = scale_.weight();
    return all;
  }

 private:
  [[nodiscard]] double dot(const HostInput& input, const HostInput& weight,
                           std::int64_t index) const override {
    const std::int64_t pixels = scale_.input_h() * scale_.input_w();
    const std::int64_t place = index / scale_.c;
    const std::int64_t image = place / scale_.w / scale_.h;
    const std::int64_t pixel =
        place / scale_.w % scale_.h / scale_.upsample * scale_.input_w() + place % scale_.w / scale_.upsample;
    const std::int64_t plane = image * scale_.c + index % scale_.c;
    return input(scale_.planar ? plane * pixels + pixel
                               : (image * pixels + pixel) * scale_.c + index % scale_.c) *
           weight(scale_.per_image ? plane : index % scale_.c);
  }

  Scale scale_;
};

}  // namespace

std::string Scale::text() const {
  return fmt::format("scale:n={},c={},h={},w={},{}weights={},input={},layout={},{},epilogue={}", n, c, h, w,
                     upsample > 1 ? fmt::format("upsample={},", upsample) : "",
                     per_image ? "image" : "channel", to_string(input), planar ? "nchw" : "nhwc",
                     math.type_text(), math.epilogue.text());
}

OperationPtr make_scale(const Scale& scale) {
  require_range("n", scale.n, 1, kMostElements);
  require_sizes({{"c", scale.c}, {"h", scale.h}, {"w", scale.w}});
  require_indexable("input", {scale.n, scale.c, scale.h, scale.w});
  if (scale.upsample < 1 || scale.h % scale.upsample != 0 || scale.w % scale.upsample != 0)
    throw InputError("key 'upsample' must divide h and w");
  if (scale.input != DType::F32 && scale.input != DType::U8 && scale.input != scale.math.dtype)
    throw InputError("key 'input' is f32, u8 or the layer's own dtype");
  if (scale.math.is_scaled()) throw InputError("key 'dtype': scale has no kernels for 8-bit tensors");
  if (scale.planar && scale.input_pitch != 0) throw InputError("key 'input_pitch' goes with layout=nhwc");
  return on_slices(std::make_shared<ScaleOperation>(scale), {scale.input_pitch});
}

OperationPtr parse_scale(std::string_view text) {
  const WorkloadKeys keys(text, {"n", "c", "h", "w", "weights", "input", "layout", "dtype", "epilogue",
                                 "input_pitch", "upsample"});
  const SumMath math = SumMath::parse(keys);
  const std::string input = keys.text("input", "");
  const std::int64_t height = keys.integer("h");
  const DType given = input.empty() ? math.dtype : input == "u8" ? DType::U8 : keys.dtype("input");
  return make_scale({keys.integer("n", 1), keys.integer("c"), height, keys.integer("w", height),
                     keys.choice("weights", {"channel", "image"}) == 1, storage_type(given),
                     keys.choice("layout", {"nhwc", "nchw"}) == 1, math, keys.integer("input_pitch", 0),
                     keys.integer("upsample", 1)});
}

}  // namespace kernfit
