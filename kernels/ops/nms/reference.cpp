// The definition of NMS, on the CPU. It shares no code with the routines.

#include <cmath>
#include <map>
#include <utility>

#include "core/host_tensor.h"
#include "kernels/ops/nms/detections.h"

namespace kernfit::nms {
namespace {

struct Rectangle {
  float left;
  float top;
  float right;
  float bottom;

  [[nodiscard]] float area() const { return (right - left) * (bottom - top); }
  [[nodiscard]] bool is_solid() const { return left < right && top < bottom && std::isfinite(area()); }
};

Rectangle rectangle_of(std::span<const float> box, bool centered) {
  if (centered) return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  const bool flip_x = box[0] > box[2];
  const bool flip_y = box[1] > box[3];
  return {box[flip_x ? 2 : 0], box[flip_y ? 3 : 1], box[flip_x ? 0 : 2], box[flip_y ? 1 : 3]};
}

/// By their left edge, so that a box is compared only with those that could reach it.
class KeptBoxes {
 public:
  void add(const Rectangle& box) {
    by_left_.emplace(box.left, box);
    widest_ = std::max(widest_, double{box.right} - box.left);
  }

  [[nodiscard]] bool suppress(const Rectangle& box, float threshold) const {
    return std::any_of(
        by_left_.lower_bound(box.left - 2 * widest_), by_left_.upper_bound(box.right),
        [&](const auto& entry) {
          const Rectangle& kept = entry.second;
          const Rectangle common{std::max(box.left, kept.left), std::max(box.top, kept.top),
                                 std::min(box.right, kept.right), std::min(box.bottom, kept.bottom)};
          return common.is_solid() && common.area() / (box.area() + kept.area() - common.area()) > threshold;
        });
  }

 private:
  std::multimap<double, Rectangle> by_left_;
  double widest_ = 0;
};

std::vector<std::size_t> select(const Nms& nms, std::span<const float> boxes, std::span<const float> scores) {
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (nms.score == Nms::kNoScoreThreshold ? !std::isnan(scores[i]) : scores[i] > nms.score)
      order.push_back(i);
  }
  std::ranges::stable_sort(order,
                           [&](std::size_t left, std::size_t right) { return scores[left] > scores[right]; });
  std::vector<std::size_t> selected;
  KeptBoxes kept;
  for (const std::size_t index : order) {
    if (std::ssize(selected) >= nms.max) break;
    const Rectangle box = rectangle_of(boxes.subspan(4 * index, 4), nms.centered);
    if (box.is_solid() && kept.suppress(box, nms.iou)) continue;
    if (box.is_solid()) kept.add(box);
    selected.push_back(index);
  }
  return selected;
}

/// Rounds the values to the type, and gives their bytes.
std::string narrow(DType dtype, std::vector<float>& values) {
  HostTensor tensor{dtype, {std::ssize(values)}};
  for (std::int64_t i = 0; float& value : values) {
    tensor.append(value);
    value = static_cast<float>(tensor.at(i++));
  }
  return std::move(tensor.bytes);
}

}  // namespace

Check check_on(const Nms& nms, Detections detections) {
  Check check{.contents = {{"boxes", narrow(nms.dtype, detections.boxes)},
                           {"scores", narrow(nms.dtype, detections.scores)}}};
  HostTensor selected{DType::I32};
  HostTensor counts{DType::I32};
  const auto boxes = static_cast<std::size_t>(nms.boxes);
  for (std::size_t list = 0; std::cmp_less(list, nms.lists()); ++list) {
    const std::size_t image = list / static_cast<std::size_t>(nms.classes);
    const auto kept = select(nms, std::span(detections.boxes).subspan(image * boxes * 4, boxes * 4),
                             std::span(detections.scores).subspan(list * boxes, boxes));
    for (std::size_t i = 0; std::cmp_less(i, nms.capacity()); ++i)
      selected.append(i < kept.size() ? static_cast<double>(kept[i]) : -1);
    counts.append(static_cast<double>(kept.size()));
  }
  check.contents["selected"] = std::move(selected.bytes);
  check.contents["counts"] = std::move(counts.bytes);
  return check;
}

}  // namespace kernfit::nms
