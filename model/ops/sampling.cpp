// The operators that interpolate an image at places that the data gives: GridSample and RoiAlign.

#include "core/arithmetic.h"
#include "model/ops/registry.h"

namespace kernfit::ops {
namespace {

using namespace lowering;

/// Along each side of a bin. It only stops a wild box from hanging the GPU.
constexpr std::int64_t kMostSamples = 4096;

/// One of the pixels along an axis that a sample is made of.
struct Tap {
  Expr index;
  Expr weight;
  Expr inside = true;
};
using Taps = std::vector<Tap>;

/// Combines the weighted pixels at every choice of one tap for each axis after those of `place`.
Expr over_taps(const Value& image, Index place, std::span<const Taps> axes, const Expr& weight,
               Expr (*combine)(const Expr&, const Expr&)) {
  if (axes.empty()) return image.at(place) * weight;
  std::optional<Expr> all;
  place.emplace_back();
  for (const Tap& tap : axes.front()) {
    place.back() = tap.index;
    const Expr part =
        select(tap.inside, over_taps(image, place, axes.subspan(1), weight * tap.weight, combine), 0);
    all = all ? combine(*all, part) : part;
  }
  return all.value_or(0);
}

/// It is read many times, so a formula is stored first.
Value image_of(const Lowering& lowering) {
  const Value given = lowering.open_value(0);
  const bool has_images =
      given.extents.size() == 1 && given.extents.contains(0) && lowering.network().has_ranges(given);
  const Value image = has_images ? given : lowering.value(0);
  expect(expr::is_real(image.dtype) && product(image.shape()) > 0,
         "its input must be real numbers, and not empty");
  return image.formula ? lowering.network().packed(image, image.dtype) : image;
}

struct Grid {
  std::string mode;
  std::string padding;
  bool aligns_corners = false;

  [[nodiscard]] Expr padded(const Expr& x, std::int64_t size) const {
    if (padding == "border") return clamp(x, 0, size - 1);
    if (padding != "reflection") return x;
    const double low = aligns_corners ? 0 : -0.5;
    const double span = static_cast<double>(aligns_corners ? size - 1 : size);
    if (span == 0) return 0 * x;
    const Expr phase = abs(x - low) % (2 * span);
    return clamp(low + min(phase, 2 * span - phase), 0, size - 1);
  }

  [[nodiscard]] Tap tap(const Expr& at, const Expr& weight, std::int64_t size) const {
    const Expr x = padded(at, size);
    return {cast(clamp(x, 0, size - 1), DType::I32), weight, x >= 0 && x <= size - 1};
  }

  /// For a coordinate from -1 to 1.
  [[nodiscard]] Taps taps(const Expr& coordinate, std::int64_t size) const {
    const Expr exact = aligns_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    if (mode == "nearest") return {tap(round(padded(exact, size)), 1, size)};
    const bool cubic = mode.ends_with("cubic");
    const Expr x = cubic ? exact : padded(exact, size);
    const Expr first = floor(x);
    const Expr t = x - first;
    if (!cubic) return {tap(first, 1 - t, size), tap(first + 1, t, size)};
    constexpr double kA = -0.75;
    const auto near = [](const Expr& d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
    const auto far = [](const Expr& d) { return ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA; };
    return {tap(first - 1, far(t + 1), size), tap(first, near(t), size), tap(first + 1, near(1 - t), size),
            tap(first + 2, far(2 - t), size)};
  }
};

void grid_sample_shape(NodeContext& context) {
  Shape shape = context.shape(0);
  const Shape& grid = context.shape(1);
  expect(shape.size() >= 3 && shape.size() <= 5 && grid.size() == shape.size() && grid[0] == shape[0] &&
             grid.back() == std::ssize(shape) - 2,
         "its grid does not suit its input, which has one to three spatial axes");
  std::copy(grid.begin() + 1, grid.end() - 1, shape.begin() + 2);
  context.yield(shape);
}

void lower_grid_sample(Lowering& lowering) {
  const Node& node = lowering.node();
  const Grid rule{node.text("mode", "linear"), node.text("padding_mode", "zeros"),
                  node.integer("align_corners", 0) != 0};
  expect((rule.mode == "nearest" || rule.mode.ends_with("linear") || rule.mode.ends_with("cubic")) &&
             (rule.padding == "zeros" || rule.padding == "border" || rule.padding == "reflection"),
         "its mode is not supported");
  const auto element = [rule, image = image_of(lowering), grid = lowering.value(1)](const Index& place) {
    Index in_grid(place.begin() + 1, place.end());
    in_grid.front() = place[0];
    in_grid.emplace_back();
    std::vector<Taps> axes;
    for (std::size_t axis = 2; axis < place.size(); ++axis) {
      // A grid gives x first.
      in_grid.back() = place.size() - 1 - axis;
      axes.push_back(rule.taps(grid.at(in_grid), image.shape()[axis]));
    }
    return over_taps(image, {place[0], place[1]}, axes, 1, expr::operator+);
  };
  lowering.give(
      lowering.network().compute(Value::computed(lowering.output_dtype(), lowering.output_shape(), element)));
}

void roi_align_shape(NodeContext& context) {
  const Shape& boxes = context.shape(1);
  expect(context.shape(0).size() == 4 && boxes.size() == 2 && boxes[1] == 4 &&
             context.shape(2) == Shape{boxes[0]},
         "it takes images, boxes of four numbers, and an image's index for each box");
  context.yield({boxes[0], context.shape(0)[1], context.node().integer("output_height", 1),
                 context.node().integer("output_width", 1)});
}

/// One axis of one bin of a box.
struct Bin {
  Expr start;
  Expr length;
  Expr samples;
  std::int64_t size = 0;

  [[nodiscard]] Taps taps(const Expr& sample) const {
    const Expr exact = start + (cast(sample, start->type) + 0.5) * length / samples;
    const Expr inside = exact >= -1 && exact <= size;
    const Expr x = clamp(exact, 0, size - 1);
    const Expr first = cast(x, DType::I32);
    return {{first, 1 - (x - first), inside}, {min(first + 1, size - 1), x - first, inside}};
  }
};

void lower_roi_align(Lowering& lowering) {
  const Node& node = lowering.node();
  const Value boxes = lowering.open_value(1);
  const bool is_centred = node.text("coordinate_transformation_mode",
                                    lowering.graph().opset < 16 ? "" : "half_pixel") == "half_pixel";
  const bool averages = node.text("mode", "avg") == "avg";
  const std::int64_t ratio = std::clamp<std::int64_t>(node.integer("sampling_ratio", 0), 0, kMostSamples);
  const Shape& shape = lowering.output_shape();
  // Channels come last, as convolutions store them.
  const auto element = [=, scale = node.number("spatial_scale", 1), image = image_of(lowering),
                        images = lowering.open_value(2)](const Index& place) {
    const auto bin = [&](std::size_t axis) {
      const auto corner = [&](std::size_t column) {
        return boxes.at({place[0], column}) * scale - (is_centred ? 0.5 : 0);
      };
      const Expr start = corner(3 - axis);
      const Expr side = corner(5 - axis) - start;
      const Expr length = (is_centred ? side : max(side, 1)) / shape[axis];
      return Bin{start + place[axis - 1] * length, length,
                 ratio > 0 ? ratio : cast(clamp(ceil(length), 0, kMostSamples), DType::I32),
                 image.shape()[axis]};
    };
    const Bin y = bin(2);
    const Bin x = bin(3);
    const Expr count = y.samples * x.samples;
    const DType type = expr::arithmetic_type(image.dtype);
    const auto combine = averages ? expr::operator+ : expr::max;
    const Index channel = {image.within(images.at({place[0]}), 0), place[3]};
    const Expr all =
        loop(count, 4, averages ? cast(0, type) : expr::lowest(type), [&](const Expr& i, const Expr& before) {
          return combine(
              before, over_taps(image, channel, std::array{y.taps(i / x.samples), x.taps(i % x.samples)}, 1,
                                combine));
        });
    return select(count > 0, averages ? all / count : all, 0);
  };
  expect(!boxes.extents.contains(1), "the size of its boxes depends on the data");
  const Value bins =
      Value::computed(lowering.output_dtype(), {shape[0], shape[2], shape[3], shape[1]}, element)
          .with(boxes.extents);
  lowering.give(lowering.network().compute(bins).permuted({0, 3, 1, 2}));
}

}  // namespace

void add_sampling(Registry& registry) {
  registry.add({{"GridSample", for_each_image({grid_sample_shape, lower_grid_sample})},
                {"RoiAlign", {roi_align_shape, lower_roi_align}}});
}

}  // namespace kernfit::ops
