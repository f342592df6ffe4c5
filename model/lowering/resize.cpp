// Resize, one axis after another. The host works out each output's taps and weights, so every mode is one
// kernel.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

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
    expect(mode_ == "nearest" || mode_.ends_with("linear") || mode_ == "cubic",
           fmt::format("its mode '{}' is unknown", printable(mode_)));
  }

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
    expect(transform_ == "half_pixel",
           fmt::format("its coordinate transformation '{}' is unknown", printable(transform_)));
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

  [[nodiscard]] ElementCode weighted(const Value& input, std::size_t along, const Value& places,
                                     const Value& weights) const {
    return
        [=, outside = literal(input.dtype, node_.number("extrapolation_value", 0))](Code& code, Index place) {
          const std::string output = place[along];
          const auto tap_value = [&](const std::string& tap) {
            const std::string source = places.at(code, {output, tap});
            place[along] = code.index("kf::max({}, 0)", source);
            return code.let(input.dtype, "{} < 0 ? {} : {}", source, outside, input.at(code, place));
          };
          if (places.shape()[1] == 1) return tap_value("0");
          const std::string sum = code.variable("float", "0");
          const std::string tap = code.open_loop(places.shape()[1]);
          const std::string value = tap_value(tap);
          code.statement("{} += {} * {};", sum, weights.at(code, {output, tap}), value);
          code.close();
          return code.let(input.dtype, "{}", sum);
        };
  }

  const Node& node_;
  bool is_old_;
  std::string mode_;
  std::string transform_;
};

std::vector<double> given_scales(const Lowering& lowering) {
  const Node& node = lowering.node();
  if (const Attribute* oldest = node.find("scales")) return oldest->numbers;
  const std::size_t input = node.inputs.size() > 2 ? 2 : 1;
  return node.has_input(input) ? lowering.values(input) : std::vector<double>{};
}

}  // namespace

void lower_resize(Lowering& lowering) {
  const Resampler resampler(lowering);
  Value value = lowering.value(0);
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
  lowering.give(value);
}

}  // namespace kernfit::lowering
