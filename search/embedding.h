#pragma once

#include "core/space.h"
#include "search/gaussian_process.h"
#include "search/point.h"

namespace kernfit {

/// Gives a point the coordinates in which a GPU's times tend to be smooth. A knob has up to four: which value
/// it is, how large that is on a logarithmic scale, whether it is a power of two, and how well it is aligned.
/// The space's features follow.
class Embedding {
 public:
  /// The sample sets the features' scales. The space must outlive this.
  Embedding(const Space& space, std::span<const Point> sample);

  [[nodiscard]] std::size_t size() const { return axes_.size() + features_.size(); }
  [[nodiscard]] Coordinates coordinates_of(const Point& point) const;

 private:
  struct Axis {
    std::size_t knob = 0;
    /// For each of the knob's values.
    std::vector<float> coordinates;
  };

  struct Feature {
    std::size_t index = 0;
    float scale = 1;
  };

  void add_axes(std::size_t knob);

  const Space& space_;
  std::vector<Axis> axes_;
  std::vector<Feature> features_;
};

}  // namespace kernfit
