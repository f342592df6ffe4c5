#pragma once

#include <unordered_set>

#include "kernels/ops/epilogue.h"
#include "model/graph/arrangement.h"
#include "model/graph/connections.h"
#include "model/quantization/quantization.h"

namespace kernfit {

/// The nodes after a layer that it can compute itself.
struct Fused {
  Epilogue epilogue;
  const Node* last = nullptr;
  /// The value that the step `add` adds, if a node asked for it.
  std::string residual;
  /// The nodes, in order, that scale and shift each channel by constants. They fold into the weights and the
  /// bias.
  std::vector<const Node*> affine;
  /// Where the last node's output lies in the layer's output buffer.
  Arrangement arrangement;
};

/// The element-wise nodes before a convolution that it can compute as it loads its input.
struct Prologue {
  /// The value that they start from. It is NHWC if they transpose it, and else has the input's shape.
  std::string source;
  bool transposes = false;
  /// The factor of a nearest upsampling among them.
  std::int64_t upsample = 1;
  /// In order.
  std::vector<const Node*> nodes;
  /// As in Fused. The epilogue has a bias if they shift, and then any activation.
  std::vector<const Node*> affine;
  Epilogue epilogue;
  /// The value [n, c, 1, 1] that the source is multiplied by, if that is all that they do.
  std::string gate;
};

/// The factor by which the node repeats each pixel, down and across; 1 for any other node.
std::int64_t upsampling_of(const Node& node, const Graph& graph, const Shape& output);

/// Each node is absorbed once, by the first layer to ask.
class Fusion {
 public:
  /// Which axis of a layer's output has its channels.
  enum class Channels { Second, Last, None };

  /// See Forms::avoids_copies.
  Fusion(const Graph& graph, bool avoids_copies)
      : graph_(graph), connections_(graph), avoids_copies_(avoids_copies) {}

  /// Finds the nodes that can become a layer's epilogue, after the steps of `start`, without absorbing them.
  /// `arrangement` is where the layer's output lies, if not in row-major order.
  Fused fuse_after(const Node& layer, const Epilogue& start, Channels channels,
                   std::optional<Arrangement> arrangement = {});
  /// Goes on from there through a QuantizeLinear of one scale, if that is all that reads the result.
  std::optional<Quantization> fuse_quantization(Fused& fused);
  /// Absorbs a layer that has turned out to be tunable, with any nodes that fuse_after found for it, and
  /// gives them all.
  std::vector<const Node*> absorb(const Node& layer);
  /// Does not absorb them.
  Prologue fuse_before(const Node& convolution);

  /// The free node that makes a value for one reader alone.
  [[nodiscard]] const Node* sole_producer(const std::string& value) const;
  [[nodiscard]] bool is_absorbed(const Node& node) const { return absorbed_.contains(&node); }
  [[nodiscard]] const Connections& connections() const { return connections_; }

 private:
  [[nodiscard]] const std::vector<const Node*>& readers_of(const std::string& value) const;
  [[nodiscard]] std::optional<Arrangement> rearranged(const Node& node, const std::string& value,
                                                      const Arrangement& before, std::int64_t row) const;
  [[nodiscard]] std::optional<std::size_t> channel_axis(const Shape& shape,
                                                        const Arrangement& arrangement) const;
  [[nodiscard]] bool is_per_channel_constant(const std::string& name, const Shape& output) const;
  [[nodiscard]] std::optional<Epilogue::Step> activation_of(const Node& node) const;
  bool fold_affine(const Node& node, const std::string& value, Fused& fused) const;
  bool fuse_single(const Node& node, const std::string& value, Fused& fused) const;
  const Node* fuse_gate(const std::string& value, Epilogue& epilogue);

  const Graph& graph_;
  Connections connections_;
  bool avoids_copies_;
  std::unordered_set<const Node*> absorbed_;
  /// Of the absorbed layers that take an epilogue.
  std::unordered_set<std::string> outputs_;

  // These describe the layer of the latest call of fuse_after.
  std::vector<const Node*> chain_;
  Channels channels_ = Channels::None;
  std::int64_t channel_count_ = 0;
  /// Of the value that has been reached. Nothing where no one axis has the channels.
  std::optional<std::size_t> channel_axis_;
};

}  // namespace kernfit
