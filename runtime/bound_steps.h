#pragma once

#include "measure/device/device.h"
#include "runtime/bundle.h"

namespace kernfit {

/// The steps of one of a bundle's shapes as a CUDA graph, whose nodes follow a run's sizes and buffers.
class BoundSteps {
 public:
  /// Where the weights, the arena and the state start.
  using Starts = std::array<DeviceAddress, 3>;
  /// For each step, the kernels of its variants and then its own.
  using Kernels = std::vector<std::vector<void*>>;

  BoundSteps(Bundle bundle, const Kernels& kernels, const Starts& starts, Device& device);
  BoundSteps(const BoundSteps&) = delete;
  BoundSteps& operator=(const BoundSteps&) = delete;

  /// Its tensors and operands have the present sizes.
  [[nodiscard]] const Bundle& bundle() const { return bundle_; }
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }
  [[nodiscard]] CallGraph& graph() const { return *graph_; }
  /// Of an argument that is none of the caller's buffers.
  [[nodiscard]] DeviceAddress address_of(const Bundle::Argument& argument) const;

  // Neither of these allocates.

  /// One for each range. The graph follows at the next `bind`.
  void resize(std::span<const std::int64_t> sizes);
  void bind(const void* const* inputs, void* const* outputs);

 private:
  /// A step's kernels, of which one is in the graph.
  struct Node {
    std::vector<Call> spares;
    std::size_t chosen = 0;
    bool follows_sizes = false;
    bool is_stale = false;
    /// The caller's buffers that it takes, counting the inputs first.
    std::vector<std::size_t> buffers;
  };

  [[nodiscard]] std::size_t buffer_of(const Bundle::Argument& argument) const;
  void add_node(const Bundle::Step& step, const std::vector<void*>& kernels);
  /// Chooses the step's kernel, and writes its grid and its arguments.
  void fill(std::size_t index);
  void update_nodes();
  /// Shows the graph each mix of kernels that a run may take.
  void prepare_variants();

  Bundle bundle_;
  Starts starts_;
  Device& device_;
  std::vector<std::int64_t> sizes_;
  std::vector<DeviceAddress> buffers_;
  std::vector<bool> has_moved_;
  std::vector<Node> nodes_;
  std::vector<Call> calls_;
  std::unique_ptr<CallGraph> graph_;
};

}  // namespace kernfit
