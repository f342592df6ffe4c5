#include <algorithm>
#include <map>
#include <optional>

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
    instantiate();
  }

  void refresh(std::size_t call) override {
    pointers_[call].clear();
    // The driver only reads through them.
    for (const auto& bytes : calls_[call].arguments)
      pointers_[call].push_back(const_cast<std::byte*>(bytes.data()));
    for (Instance& instance : instances_) instance.is_stale[call] = true;
    is_prepared_ = false;
  }

  void prepare() override {
    if (is_prepared_) return;
    const auto suits = [&](const Instance& instance) {
      return std::ranges::equal(instance.kernels, calls_, [&](Handle held, const Call& call) {
        return held == call.kernel || cluster_of(held) == cluster_of(call.kernel);
      });
    };
    current_ = static_cast<std::size_t>(std::ranges::find_if(instances_, suits) - instances_.begin());
    if (current_ == instances_.size()) instantiate();
    Instance& instance = instances_[current_];
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      if (!instance.is_stale[i]) continue;
      const driver::KernelNode node = node_of(i);
      driver_.call("cuGraphExecKernelNodeSetParams", instance.executable.get(), instance.nodes[i], &node);
      instance.is_stale[i] = false;
    }
    is_prepared_ = true;
  }

  void launch(void* stream) override {
    prepare();
    // The driver runs the launches of one instance in order, whatever their streams.
    if (launched_.value_or(current_) != current_ && stream != stream_ && !is_capturing()) wait();
    launched_ = current_;
    stream_ = stream;
    is_capturing() ? add_to_capture()
                   : driver_.call("cuGraphLaunch", instances_[current_].executable.get(), stream_);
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
  /// Updating a node does not reliably change its cluster's shape, so each mix of shapes has an instance.
  struct Instance {
    Driver::Owner graph;
    std::vector<Handle> nodes;
    Driver::Owner executable;
    /// Those that it was made with.
    std::vector<Handle> kernels;
    std::vector<bool> is_stale;
  };

  void instantiate() {
    Driver::Owner graph = driver_.create("cuGraphCreate", "cuGraphDestroy", 0U);
    std::vector<Handle> nodes = add_nodes(graph.get(), {});
    Driver::Owner executable = driver_.create("cuGraphInstantiate", "cuGraphExecDestroy", graph.get(),
                                              nullptr, nullptr, std::size_t{0});
    instances_.push_back({std::move(graph), std::move(nodes), std::move(executable),
                          mapped(calls_, &Call::kernel), std::vector<bool>(calls_.size())});
  }

  const std::array<int, 3>& cluster_of(Handle kernel) {
    const auto [known, is_new] = clusters_.try_emplace(kernel);
    for (int axis = 0; is_new && version_ >= driver::kClustersVersion && axis < 3; ++axis) {
      // A GPU without clusters may not know the attribute.
      driver_.status_of("cuFuncGetAttribute", &known->second.at(static_cast<std::size_t>(axis)),
                        driver::kClusterWidthAttribute + axis, kernel);
    }
    return known->second;
  }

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
  std::vector<Instance> instances_;
  std::map<Handle, std::array<int, 3>> clusters_;
  std::size_t current_ = 0;
  std::optional<std::size_t> launched_;
  bool is_prepared_ = true;
  Handle stream_ = nullptr;
};

}  // namespace

std::unique_ptr<CallGraph> record_cuda_graph(const Driver& driver, std::span<const Call> calls,
                                             const std::vector<std::vector<std::size_t>>& after) {
  return std::make_unique<CudaGraph>(driver, calls, after);
}

}  // namespace kernfit
