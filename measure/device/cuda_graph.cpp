#include <algorithm>

#include "core/ranges.h"
#include "kernfit/errors.h"
#include "measure/device/cuda_device.h"
#include "measure/device/driver_constants.h"

namespace kernfit {
namespace {

using Handle = Driver::Handle;

/// Room for those of any kernel that may take a node's place, so that a refresh allocates nothing.
constexpr std::size_t kMostTunedArguments = 64;

class CudaGraph final : public CallGraph {
 public:
  CudaGraph(const Driver& driver, std::span<const Call> calls,
            const std::vector<std::vector<std::size_t>>& after)
      : driver_(driver), calls_(calls), after_(after), pointers_(mapped(calls, &Call::argument_pointers)) {
    for (std::vector<void*>& pointers : pointers_) pointers.reserve(kMostTunedArguments);
    driver_.call("cuDriverGetVersion", &version_);
    graph_ = driver_.create("cuGraphCreate", "cuGraphDestroy", 0U);
    nodes_ = add_nodes(graph_.get(), {});
    executable_ = driver_.create("cuGraphInstantiate", "cuGraphExecDestroy", graph_.get(), nullptr, nullptr,
                                 std::size_t{0});
  }

  void refresh(std::size_t call) override {
    pointers_[call].clear();
    // The driver only reads through them.
    for (const auto& bytes : calls_[call].arguments)
      pointers_[call].push_back(const_cast<std::byte*>(bytes.data()));
    const driver::KernelNode node = node_of(call);
    driver_.call("cuGraphExecKernelNodeSetParams", executable_.get(), nodes_[call], &node);
  }

  // The driver runs the launches of one graph in order, whatever their streams.
  void launch(void* stream) override {
    stream_ = stream;
    is_capturing() ? add_to_capture() : driver_.call("cuGraphLaunch", executable_.get(), stream_);
  }

  void wait() override {
    // Waiting would also spoil the caller's capture.
    if (is_capturing()) throw InputError("a run cannot be waited for while its stream is being captured");
    driver_.call("cuStreamSynchronize", stream_);
  }

  double time_us(std::int64_t runs) override {
    const Driver::Owner start = driver_.create("cuEventCreate", "cuEventDestroy_v2", 0U);
    const Driver::Owner end = driver_.create("cuEventCreate", "cuEventDestroy_v2", 0U);
    // The first launch uploads the graph and fills the cache, while the others are queued.
    launch(nullptr);
    driver_.call("cuEventRecord", start.get(), stream_);
    for (std::int64_t i = 0; i < runs; ++i) launch(nullptr);
    driver_.call("cuEventRecord", end.get(), stream_);
    wait();
    float milliseconds = 0;
    driver_.call("cuEventElapsedTime", &milliseconds, start.get(), end.get());
    return 1000.0 * milliseconds / static_cast<double>(runs);
  }

 private:
  [[nodiscard]] bool is_capturing() const {
    int status = 0;
    // The default stream cannot be captured.
    if (stream_ != nullptr) driver_.call("cuStreamIsCapturing", stream_, &status);
    return status != 0;
  }

  /// A graph cannot be launched into a capture, so its kernels become nodes of the caller's graph.
  void add_to_capture() {
    if (version_ < driver::kCaptureGraphVersion) {
      for (const Call& call : calls_) launch_kernel(driver_, call, stream_);
      return;
    }
    int status = 0;
    Handle graph = nullptr;
    const Handle* roots = nullptr;
    std::size_t count = 0;
    driver_.call("cuStreamGetCaptureInfo_v2", stream_, &status, nullptr, &graph, &roots, &count);
    std::vector<Handle> leaves = add_nodes(graph, std::vector(roots, roots + count));
    for (const std::vector<std::size_t>& earlier : after_) {
      for (const std::size_t step : earlier) leaves[step] = nullptr;
    }
    std::erase(leaves, nullptr);
    if (leaves.empty()) return;
    driver_.call("cuStreamUpdateCaptureDependencies", stream_, leaves.data(), leaves.size(),
                 driver::kSetCaptureDependencies);
  }

  /// The calls that wait for no other wait for `roots`.
  std::vector<Handle> add_nodes(Handle graph, std::span<const Handle> roots) {
    std::vector<Handle> nodes(calls_.size());
    std::vector<std::size_t> depth(calls_.size());
    std::vector<bool> has_follower(calls_.size());
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      std::vector<std::size_t> earlier = after_[i];
      std::ranges::stable_sort(earlier, std::greater(), [&](std::size_t step) { return depth[step]; });
      depth[i] = earlier.empty() ? 0 : depth[earlier.front()] + 1;
      // As in a stream, a call has at most one programmatic edge in and one out; the one in comes from the
      // longest chain. It still runs after that predecessor's own predecessors, which the predecessor waits
      // for.
      const bool may_overlap = calls_[i].starts_early && version_ >= driver::kEdgesVersion;
      Handle overlapped = nullptr;
      std::vector<Handle> finished;
      if (earlier.empty()) finished.assign(roots.begin(), roots.end());
      for (const std::size_t step : earlier) {
        if (may_overlap && overlapped == nullptr && !has_follower[step]) {
          overlapped = nodes[step];
          has_follower[step] = true;
        } else {
          finished.push_back(nodes[step]);
        }
      }
      const driver::KernelNode node = node_of(i);
      driver_.call("cuGraphAddKernelNode", &nodes[i], graph, finished.data(), finished.size(), &node);
      if (overlapped == nullptr) continue;
      driver_.call("cuGraphAddDependencies_v2", graph, &overlapped, &nodes[i], &driver::kProgrammaticEdge,
                   std::size_t{1});
    }
    return nodes;
  }

  driver::KernelNode node_of(std::size_t index) {
    const Call& call = calls_[index];
    const auto sizes = [](const Dim3& size) {
      return std::array{static_cast<unsigned>(size[0]), static_cast<unsigned>(size[1]),
                        static_cast<unsigned>(size[2])};
    };
    return {call.kernel, sizes(call.grid), sizes(call.block), static_cast<unsigned>(call.dynamic_shared),
            pointers_[index].data()};
  }

  const Driver& driver_;
  int version_ = 0;
  std::span<const Call> calls_;
  std::vector<std::vector<std::size_t>> after_;
  std::vector<std::vector<void*>> pointers_;
  std::vector<Handle> nodes_;
  Driver::Owner graph_;
  Driver::Owner executable_;
  Handle stream_ = nullptr;
};

}  // namespace

std::unique_ptr<CallGraph> record_cuda_graph(const Driver& driver, std::span<const Call> calls,
                                             const std::vector<std::vector<std::size_t>>& after) {
  return std::make_unique<CudaGraph>(driver, calls, after);
}

}  // namespace kernfit
