#include "kernels/ops/nms/detections.h"

#include <cmath>
#include <random>
#include <utility>

#include "core/errors.h"
#include "core/npy.h"

namespace kernfit::nms {
namespace {

constexpr std::size_t kObjects = 60;
constexpr double kImageSide = 640;

/// The standard distributions differ between libraries, and a workload must mean the same data everywhere.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}
  double even() { return static_cast<double>(random_()) * 0x1p-32; }

  /// Close to a normal variate.
  double bell() {
    double sum = -3;
    for (int i = 0; i < 3; ++i) sum += 2 * even();
    return sum;
  }

 private:
  std::mt19937 random_;
};

/// The centre, then the sides.
using Place = std::array<double, 4>;

Place near(const Place& object, Dice& dice) {
  return {object[0] + 0.1 * object[2] * dice.bell(), object[1] + 0.1 * object[3] * dice.bell(),
          object[2] * (1 + 0.1 * dice.bell()), object[3] * (1 + 0.1 * dice.bell())};
}

Place anywhere(double side, double least, double most, Dice& dice) {
  return {side * dice.even(), side * dice.even(), std::lerp(least, most, dice.even()),
          std::lerp(least, most, dice.even())};
}

void append(const Nms& nms, Place place, bool coarse, std::vector<float>& boxes) {
  for (double& value : place) value = coarse ? 2 * std::round(value / 2) : value;
  const auto [x, y, width, height] = place;
  if (!nms.centered) place = {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  boxes.insert(boxes.end(), place.begin(), place.end());
}

}  // namespace

Detections draw_detections(const Nms& nms, CheckKind kind, std::uint32_t seed) {
  Dice dice(seed);
  const bool coarse = kind == CheckKind::Exact;
  const auto boxes = static_cast<std::size_t>(nms.boxes);
  const auto classes = static_cast<std::size_t>(nms.classes);
  const double sparse_side = std::min(60 * std::sqrt(static_cast<double>(boxes)), 60000.0);
  Detections drawn{.scores = std::vector<float>(static_cast<std::size_t>(nms.lists()) * boxes)};
  for (std::size_t image = 0; std::cmp_less(image, nms.batch); ++image) {
    std::array<Place, kObjects> objects{};
    for (Place& object : objects) object = anywhere(kImageSide, 20, 200, dice);
    for (std::size_t box = 0; box < boxes; ++box) {
      const auto object = static_cast<std::size_t>(dice.even() * kObjects);
      append(nms, nms.data == "sparse" ? anywhere(sparse_side, 10, 30, dice) : near(objects.at(object), dice),
             coarse, drawn.boxes);
      for (std::size_t of_class = 0; of_class < classes; ++of_class) {
        // A box scores well for its object's class only.
        const double score = std::pow(dice.even(), 2) * (of_class == object % classes ? 1 : 0.012);
        drawn.scores[(image * classes + of_class) * boxes + box] =
            static_cast<float>(coarse ? std::round(score * 1024) / 1024 : score);
      }
    }
  }
  return drawn;
}

Detections read_detections(const Nms& nms, const std::string& path) {
  const HostTensor file = read_npy(path);
  const std::int64_t width = 4 + nms.classes;
  const std::vector<std::int64_t> whole = {nms.batch, nms.boxes, width};
  if (file.shape != whole && file.shape != std::vector{nms.boxes, width} &&
      file.shape != std::vector<std::int64_t>{1, nms.boxes, width})
    throw input_error(
        "key 'data': {} has the shape [{}], and this workload needs [{}]: each box, then its "
        "score for each class",
        path, fmt::join(file.shape, ", "), fmt::join(whole, ", "));
  const auto value = [&](std::int64_t image, std::int64_t box, std::int64_t column) {
    return static_cast<float>(file.at(((image * nms.boxes + box) * width + column) % file.elements()));
  };
  Detections read;
  for (std::int64_t image = 0; image < nms.batch; ++image) {
    for (std::int64_t i = 0; i < 4 * nms.boxes; ++i) read.boxes.push_back(value(image, i / 4, i % 4));
    for (std::int64_t i = 0; i < nms.classes * nms.boxes; ++i)
      read.scores.push_back(value(image, i % nms.boxes, 4 + i / nms.boxes));
  }
  return read;
}

}  // namespace kernfit::nms
