#include <algorithm>

#include "measure/device/cuda_device.h"
#include "measure/device/driver_constants.h"

namespace kernfit {
namespace {

using Handle = Driver::Handle;

class CudaGraph final : public CallGraph {
 public:
  CudaGraph(const Driver& driver, std::span<const Call> calls,
            const std::vector<std::vector<std::size_t>>& after)
      : driver_(driver), calls_(calls), nodes_(calls.size()) {
    graph_ = driver_.create("cuGraphCreate", "cuGraphDestroy", 0U);
    int version = 0;
    driver_.call("cuDriverGetVersion", &version);
    std::vector<std::size_t> depth(calls.size());
    std::vector<bool> has_follower(calls.size());
    for (std::size_t i = 0; i < calls.size(); ++i) {
      pointers_.push_back(calls[i].argument_pointers());
      std::vector<std::size_t> earlier = after[i];
      std::ranges::stable_sort(earlier, std::greater(), [&](std::size_t step) { return depth[step]; });
      depth[i] = earlier.empty() ? 0 : depth[earlier.front()] + 1;
      // As in a stream, a call has at most one programmatic edge in and one out; the one in comes from the
      // longest chain. It still runs after that predecessor's own predecessors, which the predecessor waits
      // for.
      const bool may_overlap = calls[i].starts_early && version >= driver::kEdgesVersion;
      Handle overlapped = nullptr;
      std::vector<Handle> finished;
      for (const std::size_t step : earlier) {
        if (may_overlap && overlapped == nullptr && !has_follower[step]) {
          overlapped = nodes_[step];
          has_follower[step] = true;
        } else {
          finished.push_back(nodes_[step]);
        }
      }
      const driver::KernelNode node = node_of(i);
      driver_.call("cuGraphAddKernelNode", &nodes_[i], graph_.get(), finished.data(), finished.size(), &node);
      if (overlapped == nullptr) continue;
      driver_.call("cuGraphAddDependencies_v2", graph_.get(), &overlapped, &nodes_[i],
                   &driver::kProgrammaticEdge, std::size_t{1});
    }
    executable_ = driver_.create("cuGraphInstantiate", "cuGraphExecDestroy", graph_.get(), nullptr, nullptr,
                                 std::size_t{0});
  }

  void refresh(std::size_t call) override {
    const driver::KernelNode node = node_of(call);
    driver_.call("cuGraphExecKernelNodeSetParams", executable_.get(), nodes_[call], &node);
  }

  // The driver runs the launches of one graph in order, whatever their streams.
  void launch(void* stream) override { driver_.call("cuGraphLaunch", executable_.get(), stream_ = stream); }
  void wait() override { driver_.call("cuStreamSynchronize", stream_); }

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
  std::span<const Call> calls_;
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
