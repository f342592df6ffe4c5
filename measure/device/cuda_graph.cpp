#include "measure/device/cuda_graph.h"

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
    for (std::size_t i = 0; i < calls.size(); ++i) {
      pointers_.push_back(calls[i].argument_pointers());
      std::vector<Handle> earlier;
      for (const std::size_t step : after[i]) earlier.push_back(nodes_[step]);
      const driver::KernelNode node = node_of(i);
      driver_.call("cuGraphAddKernelNode", &nodes_[i], graph_.get(), earlier.data(), earlier.size(), &node);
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
