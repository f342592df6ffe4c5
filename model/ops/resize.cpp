// Resize, one axis after another. The host works out each output's taps and weights, so every mode is one
// kernel.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.h"
#include "kernels/ir/expr_extent.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

struct Axis {
  double size = 1;
  double resized = 1;
  double scale = 1;
  // The region of interest.
  double start = 0;
  double end = 1;
};

class Resampler {
 public:
  explicit Resampler(const Lowering& lowering)
      : node_(lowering.node()),
        is_old_(node_.op == "Upsample" || lowering.graph().opset < 11),
        mode_(node_.text("mode", "nearest")),
        transform_(node_.text("coordinate_transformation_mode", is_old_ ? "asymmetric" : "half_pixel")) {
    expect(mode_ == "nearest" || mode_.ends_with("linear") || mode_ == "cubic", "its mode '{}' is unknown",
           printable(mode_));
  }

  [[nodiscard]] bool interpolates() const { return mode_ != "nearest"; }
  [[nodiscard]] bool crops() const { return transform_ == "tf_crop_and_resize"; }

  Value resample(Network& network, const Value& input, std::size_t along, const Axis& axis) const {
    const double stretch = node_.integer("antialias", 0) != 0 ? std::min(axis.scale, 1.0) : 1;
    const std::int64_t reach = to_integer(std::ceil((mode_ == "cubic" ? 2 : 1) / stretch));
    const std::int64_t taps = mode_ == "nearest" ? 1 : 2 * reach;
    expect(axis.size > 0 && static_cast<double>(taps) * axis.resized < 1e8,
           "its input is empty, or its filter too large");
    HostTensor places{DType::I32, {to_integer(axis.resized), taps}};
    HostTensor weights{DType::F32, places.shape};
    for (std::int64_t output = 0; output < places.shape[0]; ++output) {
      const double x = source_of(static_cast<double>(output), axis);
      const double first = taps == 1 ? nearest(x, axis) : std::floor(x) - static_cast<double>(reach) + 1;
      const std::vector<double> row =
          taps == 1 ? std::vector{1.0} : weights_at(x - first, first, taps, stretch, axis);
      for (double place = first; const double weight : row) {
        places.append(crops() && (x < 0 || x > axis.size - 1) ? -1 : std::clamp(place, 0.0, axis.size - 1));
        weights.append(weight);
        ++place;
      }
    }
    Shape shape = input.shape();
    shape[along] = places.shape[0];
    return Value::computed(
        input.dtype, shape,
        weighted(input, along, network.add_constant(places), network.add_constant(weights)),
        (input.cost + 2) * taps);
  }

 private:
  [[nodiscard]] double source_of(double output, const Axis& axis) const {
    const double steps = axis.resized - 1;
    if (transform_ == "asymmetric") return output / axis.scale;
    // ONNX aligns the corners of the scaled size, before that is rounded down.
    if (transform_ == "align_corners")
      return steps > 0 ? output * (axis.size - 1) / (axis.size * axis.scale - 1) : 0;
    if (transform_ == "tf_half_pixel_for_nn") return (output + 0.5) / axis.scale;
    if (crops()) return std::lerp(axis.start, axis.end, steps > 0 ? output / steps : 0.5) * (axis.size - 1);
    const double centred = (output + 0.5) / axis.scale - 0.5;
    if (transform_ == "pytorch_half_pixel") return steps > 0 ? centred : 0;
    if (transform_ == "half_pixel_symmetric") return centred + (axis.size - axis.resized / axis.scale) / 2;
    expect(transform_ == "half_pixel", "its coordinate transformation '{}' is unknown",
           printable(transform_));
    return centred;
  }

  [[nodiscard]] double nearest(double exact, const Axis& axis) const {
    // Runtimes work in single precision, where a place that should be whole is.
    const double x = static_cast<float>(exact);
    const std::string rounding = node_.text("nearest_mode", !is_old_         ? "round_prefer_floor"
                                                            : axis.scale < 1 ? "ceil"
                                                                             : "floor");
    if (rounding == "floor" || rounding == "ceil") return rounding == "floor" ? std::floor(x) : std::ceil(x);
    return rounding == "round_prefer_ceil" ? std::floor(x + 0.5) : std::ceil(x - 0.5);
  }

  [[nodiscard]] double filter(double distance) const {
    if (mode_ != "cubic") return std::max(0.0, 1 - distance);
    const double a = node_.number("cubic_coeff_a", -0.75);
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
  }

  [[nodiscard]] std::vector<double> weights_at(double offset, double first, std::int64_t taps, double stretch,
                                               const Axis& axis) const {
    std::vector<double> row(static_cast<std::size_t>(taps));
    for (double tap = 0; double& weight : row) {
      const bool excluded =
          node_.integer("exclude_outside", 0) != 0 && (first + tap < 0 || first + tap >= axis.size);
      weight = excluded ? 0 : filter(std::abs(tap - offset) * stretch);
      ++tap;
    }
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& weight : row) weight /= total;
    return row;
  }

  [[nodiscard]] Element weighted(const Value& input, std::size_t along, const Value& places,
                                 const Value& weights) const {
    return [=, outside = cast(node_.number("extrapolation_value", 0), input.dtype)](const Index& place) {
      const auto tap_value = [&](const Expr& tap) {
        const Expr source = places.at({place[along], tap});
        Index from = place;
        from[along] = max(source, 0);
        return select(source < 0, outside, input.at(from));
      };
      if (places.shape()[1] == 1) return tap_value(0);
      return loop(places.shape()[1], cast(0, expr::arithmetic_type(input.dtype)),
                  [&](const Expr& tap, const Expr& sum) {
                    return sum + weights.at({place[along], tap}) * tap_value(tap);
                  });
    };
  }

  const Node& node_;
  bool is_old_;
  std::string mode_;
  std::string transform_;
};

/// The one scale of a Resize that keeps the aspect ratio; nothing for any other.
std::optional<double> common_scale(const NodeContext& resize) {
  const std::string policy = resize.node().text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || !resize.node().has_input(3) || resize.values(3).empty()) return std::nullopt;
  const Shape& shape = resize.shape(0);
  const Shape axes = resize.node().integers("axes");
  std::vector<double> scales = resize.values(3);
  for (std::size_t i = 0; i < scales.size(); ++i)
    scales[i] /= static_cast<double>(shape.at(axes.empty() ? i : axis_in(axes.at(i), shape.size())));
  return policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
}

std::vector<double> given_scales(const NodeContext& context) {
  const Node& node = context.node();
  if (const Attribute* oldest = node.find("scales")) return oldest->numbers;
  const std::size_t input = node.inputs.size() > 2 ? 2 : 1;
  return node.has_input(input) ? context.values(input) : std::vector<double>{};
}

void resize_shape(NodeContext& context) {
  const Node& node = context.node();

  Shape shape = context.shape(0);
  const Shape axes = node.integers("axes");
  const auto size_of = [&](std::size_t i) -> std::int64_t& {
    return shape.at(axes.empty() ? i : axis_in(axes.at(i), shape.size()));
  };
  if (node.has_input(3) && !context.values(3).empty()) {
    const Shape sizes = context.integers(3);
    const std::optional<double> scale = common_scale(context);
    for (std::size_t i = 0; i < sizes.size(); ++i)
      size_of(i) = scale ? to_integer(std::round(*scale * static_cast<double>(size_of(i)))) : sizes[i];
  } else {
    const std::vector<double> scales = given_scales(context);
    expect(!scales.empty(), "it has neither scales nor sizes");
    // In single precision, as runtimes compute it: 10 * 0.7f is 7, not 6.
    for (std::size_t i = 0; i < scales.size(); ++i) {
      size_of(i) = to_integer(static_cast<float>(size_of(i)) * static_cast<float>(scales[i]));
    }
  }
  context.yield(shape);
}

/// Sizes that it is given must have the images' own.
RangedShape resize_ranges(const NodeContext& context) {
  RangedShape sizes = range_of_images(context);
  if (!context.node().has_input(3) || context.values(3).empty()) return sizes;
  const Shape axes = context.node().integers("axes", counting_to(sizes.size()));
  const std::vector<Expr>& formulas = context.input(3).formulas;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Extent& size = sizes[axis_in(axes[i], sizes.size())];
    expect(formulas.empty() ? size.is_constant()
                            : expr::extent_of(formulas.at(i), context.graph().ranges) == size,
           "its sizes do not suit a range of images");
  }
  return sizes;
}

void lower_resize(Lowering& lowering) {
  const Resampler resampler(lowering);
  Value value = lowering.value(0);
  const DType dtype = value.dtype;
  // Integers are interpolated as reals along all axes, and rounded once.
  const bool rounds = resampler.interpolates() && !expr::is_real(dtype);
  if (rounds) value = value.as(DType::F32);
  const Shape& shape = lowering.output_shape();
  const Shape named = lowering.node().integers("axes");
  const std::vector<double> scales = given_scales(lowering);
  const std::size_t count = named.empty() ? shape.size() : named.size();
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t along = named.empty() ? i : axis_in(named[i], shape.size());
    Axis axis{static_cast<double>(value.shape().at(along)), static_cast<double>(shape[along])};
    axis.scale = scales.empty() ? common_scale(lowering).value_or(axis.resized / axis.size) : scales.at(i);
    if (resampler.crops())
      std::tie(axis.start, axis.end) = std::pair(lowering.values(1).at(i), lowering.values(1).at(i + count));
    if (axis.scale != 1 || axis.start != 0 || axis.end != 1)
      value = resampler.resample(lowering.network(), value, along, axis);
  }
  const auto saturated = [value, dtype](const Index& place) {
    // Not clamped as reals, which cannot hold the ends of the wider types.
    const Expr whole = round(value.at(place));
    return select(whole >= expr::highest(dtype), expr::highest(dtype),
                  cast(max(whole, expr::lowest(dtype)), dtype));
  };
  lowering.give(rounds ? Value::computed(dtype, shape, saturated, value.cost + 1) : value);
}

}  // namespace

void add_resize(Registry& registry) {
  for (const char* op : {"Resize", "Upsample"})
    registry.add({{op,
                   {.infer = resize_shape,
                    .lower = lower_resize,
                    .parameters = kAllButFirst,
                    .ranges = resize_ranges}}});
}

}  // namespace kernfit::ops
