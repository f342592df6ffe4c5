#pragma once

#include "model/lowering/lowering.h"
#include "model/quantization/histogram.h"
#include "model/quantization/weight_rounding.h"

namespace kernfit {

/// Chooses which layers of a model of reals are quantised, and their scales, from the values that they read.
class Calibration {
 public:
  /// The layers that `options` give an 8-bit type are the candidates. Throws InputError if the model cannot
  /// be built.
  Calibration(Graph graph, ModelOptions options);
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  /// The values that `observe` needs for each sample.
  [[nodiscard]] std::vector<std::string> values() const;
  /// Throws InputError for a NaN or an infinity.
  void observe(const std::string& value, const HostTensor& elements);

  /// Rounds the weights, once all samples are observed. Gives the layers that stay in f16, by the reason.
  std::map<std::string, std::vector<std::string>> finish();
  /// After `finish`. The layers in `excluded`, by Node::describe, stay in f16 too.
  [[nodiscard]] QdqPlan plan(const std::set<std::string>& excluded = {}) const;

 private:
  struct Candidate {
    const Node* first = nullptr;
    DType dtype = DType::I8;
    std::string output;
    /// Empty unless the epilogue reads one, through the node `adds`.
    std::string residual;
    const Node* adds = nullptr;
    /// The average pool that alone reads its output, if any.
    const Node* mean = nullptr;
    ChannelMoments moments;
    QdqPlan::Weights weights;
    /// For a projection shortcut and the layer that adds it: the other one's output, and the own weights.
    std::string partner;
    HostTensor real_weights;
  };

  void consider(const Layer& layer, DType dtype);
  void find_shortcuts(const Layers& layers);
  void find_means(const Layers& layers, const ModelOptions& options);
  bool quantize_weights(Candidate& layer);
  /// By the layers that add them: the shortcuts that can join their sums.
  using Shortcuts = std::map<const Candidate*, const Candidate*>;
  [[nodiscard]] Shortcuts shortcuts_among(const std::vector<const Candidate*>& layers) const;
  static void share_scales(std::array<const Candidate*, 2> pair, QdqPlan& plan);
  void choose_readers(const std::vector<const Candidate*>& layers, const Shortcuts& shortcuts,
                      QdqPlan& plan) const;
  void choose_scales(QdqPlan& plan) const;

  Graph graph_;
  lowering::Scope scope_;
  std::vector<Candidate> candidates_;
  std::map<std::string, Histogram> histograms_;
  std::map<std::string, std::vector<std::string>> kept_;
};

}  // namespace kernfit
