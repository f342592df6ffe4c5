#pragma once

#include "interop/onnxruntime/graph.h"
#include "interop/onnxruntime/options.h"

namespace kernfit::ort {

struct Axis {
  enum class Kind {
    /// The model fixes it.
    Fixed,
    /// An option gives its size or its range.
    Given,
    /// Nothing is known of it before a run. `range` then has a usual size, to try the model with.
    Open,
  };

  Kind kind = Kind::Fixed;
  Range range;
};

using Axes = std::vector<Axis>;

/// What open axes are tried with, after a batch of one.
struct UsualSizes {
  std::int64_t sequence = 0;
  std::int64_t picture = 0;
};

/// The sizes of a model's inputs, and of the values whose shapes ONNX Runtime states in terms of those.
class InputSizes {
 public:
  /// Throws InputError for a shape in the options that the model does not take.
  InputSizes(const OrtGraph* graph, const Options& options, UsualSizes usual);

  [[nodiscard]] bool uses_usual_sizes() const { return uses_usual_sizes_; }
  /// Nothing where a size is not known to follow from the inputs' sizes.
  [[nodiscard]] std::optional<Axes> axes_of(const OrtValueInfo* value) const;

 private:
  void add_given(const OrtValueInfo* input, const std::vector<Range>& ranges, const Options& options);
  void add_declared(const OrtValueInfo* input, const Options& options, UsualSizes usual);

  bool uses_usual_sizes_ = false;
  std::map<std::string, Axes> inputs_;
  std::map<std::string, Axis> symbols_;
};

}  // namespace kernfit::ort
