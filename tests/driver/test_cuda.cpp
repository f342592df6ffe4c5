// libcuda.so.1 for the tests, over a SimulatedGpu, so that the programs under test are the ones that ship.

#include <deque>
#include <utility>

#include "measure/device/driver_constants.h"
#include "tests/driver/simulated_gpu.h"
#include "tests/driver/stub_cubin.h"

namespace {

namespace driver = kernfit::driver;
using kernfit::test::SimulatedGpu;
using Function = SimulatedGpu::Function;

struct Node {
  const Function* function = nullptr;
  std::size_t number = 0;
};

struct Graph {
  std::deque<Node> nodes;
  /// Built node by node, and not captured.
  bool is_model = false;
};

struct Module {
  std::size_t cubin = 0;
  std::map<std::string, Function> functions;
};

SimulatedGpu& gpu() {
  static SimulatedGpu simulated;
  return simulated;
}

double memory_mib() { return gpu().number("memory_mib", 4096); }

/// With `clusters=distinct`, no two kernels have the same.
int cluster_width(const Function& function) {
  static std::map<const Function*, int> widths;
  if (gpu().text("clusters", "") != "distinct") return 0;
  return widths.try_emplace(&function, widths.size() + 1).first->second;
}

/// Not null during a capture.
Graph* capturing = nullptr;
/// What the next captured work waits for.
std::vector<Node*> frontier;

template <class Value, class Given>
int give(Value* destination, const Given& value) {
  *destination = static_cast<Value>(value);
  return 0;
}

int give_text(char* destination, std::size_t size, const std::string& text) {
  std::strncpy(destination, text.c_str(), size - 1);
  return 0;
}

template <class Object>
int destroy(Object* object) {
  delete object;
  return 0;
}

int copy(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return gpu().status;
}

void run(const Function& function, void** arguments) {
  function.run(arguments);
  gpu().clock_us += function.time_us * gpu().number("slowdown", 1);
}

template <class Number>
std::string list_of(const char* name, const Number* values, unsigned count) {
  std::string text = std::string(" ") + name;
  for (unsigned i = 0; i < count; ++i) text += (i == 0 ? "=" : ",") + std::to_string(values[i]);
  return text;
}

/// `options` are the element type, interleave, swizzle, L2 promotion and fill.
int encode(void* map, void* address, const std::string& geometry, const std::array<int, 5>& options) {
  if (std::bit_cast<std::uintptr_t>(map) % 64 != 0 || address == nullptr) return driver::kInvalidValue;
  std::memcpy(map, static_cast<const void*>(&address), sizeof address);
  std::ofstream("maps", std::ios::app) << geometry << list_of("options", options.data(), 5) << '\n';
  return 0;
}

void note_edge(const Node& from, const Node& to, const char* kind) {
  std::ofstream("edges", std::ios::app) << from.number << ' ' << to.number << ' ' << kind << '\n';
}

}  // namespace

// Parameters that the simulation ignores are left off the end, which the C calling convention allows.
// NOLINTBEGIN(readability-identifier-naming): the driver's names
extern "C" {

int cuInit() { return static_cast<int>(gpu().number("init_status", gpu().status)); }
int cuDriverGetVersion(int* version) { return give(version, gpu().number("driver", 13000)); }
int cuGetErrorName(int /*error*/, const char** name) { return give(name, "CUDA_ERROR_ILLEGAL_ADDRESS"); }
int cuGetErrorString(int /*error*/, const char** text) { return give(text, "a simulated illegal address"); }

int cuDeviceGetCount(int* count) { return give(count, gpu().number("gpus", 1)); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int size) {
  return give_text(name, size, gpu().text("name", "Simulated H100"));
}
int cuDeviceGetUuid(char* uuid, int device) {
  return give_text(uuid, 16, std::to_string(device) + gpu().text("uuid", ""));
}
int cuDeviceTotalMem_v2(std::size_t* bytes) { return give(bytes, memory_mib() * 0x1p20); }

int cuDeviceGetAttribute(int* value, int attribute) {
  const int arch = static_cast<int>(gpu().number("arch", 90));
  if (attribute == driver::kComputeMajor) return give(value, arch / 10);
  if (attribute == driver::kComputeMinor) return give(value, arch % 10);
  if (attribute == driver::kIntegrated) return give(value, gpu().number("integrated", 0));
  if (attribute == driver::kKernelTimeout) return give(value, gpu().number("watchdog", 0));
  for (const driver::Property& property : driver::kProperties) {
    if (property.attribute != attribute) continue;
    // With a small L2, measuring the bandwidth takes little memory.
    const double usual = property.key == "sm_count" ? 132 : property.key == "l2_kib" ? 1024 : 0;
    return give(value, property.divisor * gpu().number(std::string(property.key), usual));
  }
  return driver::kInvalidValue;
}

int cuDeviceGetDevResource(int /*device*/, driver::DeviceResource* all) {
  return give(&all->sm_count, gpu().number("sm_count", 132));
}
int cuDevSmResourceSplitByCount(driver::DeviceResource* part, unsigned* /*parts*/,
                                const driver::DeviceResource* all, void* /*rest*/, unsigned /*flags*/,
                                unsigned least) {
  return least > all->sm_count ? driver::kInvalidValue : give(&part->sm_count, (least + 7) / 8 * 8);
}
int cuDevResourceGenerateDesc() { return 0; }
int cuGreenCtxCreate() { return 0; }
int cuGreenCtxDestroy() { return 0; }
int cuCtxFromGreenCtx() { return 0; }

int cuDevicePrimaryCtxRetain() { return 0; }
int cuCtxSetCurrent() { return 0; }
int cuCtxPushCurrent_v2() { return 0; }
int cuCtxPopCurrent_v2() { return 0; }
int cuStreamCreate() { return 0; }
int cuStreamDestroy_v2() { return 0; }
int cuStreamSynchronize() { return gpu().status; }

int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  give(total, memory_mib() * 0x1p20);
  return give(free, gpu().number("free_mib", memory_mib()) * 0x1p20);
}

int cuMemAlloc_v2(unsigned char** address, std::size_t size) {
  std::vector<unsigned char> bytes(size);
  *address = bytes.data();
  gpu().allocations[*address] = std::move(bytes);
  return 0;
}

int cuMemFree_v2(unsigned char* address) {
  return gpu().allocations.erase(address) == 1 ? 0 : driver::kInvalidValue;
}
int cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }
int cuMemcpyDtoH_v2(void* to, const void* from, std::size_t bytes) { return copy(to, from, bytes); }

int cuMemsetD8Async(void* address, unsigned char value, std::size_t bytes) {
  std::memset(address, value, bytes);
  return 0;
}

int cuLinkCreate_v2(unsigned /*options*/, void* /*keys*/, void* /*values*/, std::string** cubin) {
  return give(cubin, new std::string());
}

int cuLinkAddData_v2(std::string* cubin, int /*kind*/, const char* ptx) {
  return give(cubin, kernfit::test::stub_cubin(kernfit::test::kernel_names(ptx, ".entry"), ptx,
                                               static_cast<std::int64_t>(gpu().number("arch", 90))));
}

int cuLinkComplete(const std::string* cubin, const char** bytes, std::size_t* size) {
  *bytes = cubin->data();
  return give(size, cubin->size());
}

int cuLinkDestroy(std::string* cubin) { return destroy(cubin); }

int cuModuleLoadData(Module** module, const void* cubin) {
  gpu().read_settings();
  return give(module, new Module{kernfit::test::identity_of(cubin)});
}

int cuModuleUnload(Module* module) { return destroy(module); }

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  if (!module->functions.contains(name)) module->functions[name] = gpu().function(module->cubin, name);
  return give(function, &module->functions[name]);
}

int cuFuncSetAttribute() { return 0; }

int cuFuncGetAttribute(int* value, int attribute, const Function* function) {
  if (attribute == driver::kClusterWidthAttribute) return give(value, cluster_width(*function));
  return give(value, attribute == driver::kRegistersAttribute ? function->registers : 0);
}

int cuLaunchKernel(const Function* function, unsigned grid_x, unsigned /*grid_y*/, unsigned /*grid_z*/,
                   unsigned block_x, unsigned /*block_y*/, unsigned /*block_z*/, unsigned /*shared*/,
                   void* /*stream*/, void** arguments) {
  if (block_x > 1024) return driver::kInvalidValue;
  if (grid_x > function->most_blocks) gpu().status = driver::kLaunchTimeout;
  capturing != nullptr ? capturing->nodes.push_back({function}) : run(*function, arguments);
  return 0;
}

int cuTensorMapEncodeTiled(void* map, int type, unsigned rank, void* address, const std::uint64_t* sizes,
                           const std::uint64_t* strides, const unsigned* box, const unsigned* steps,
                           int interleave, int swizzle, int promotion, int fill) {
  return encode(map, address,
                "tiled" + list_of("sizes", sizes, rank) + list_of("strides", strides, rank - 1) +
                    list_of("box", box, rank) + list_of("steps", steps, rank),
                {type, interleave, swizzle, promotion, fill});
}

int cuTensorMapEncodeIm2col(void* map, int type, unsigned rank, void* address, const std::uint64_t* sizes,
                            const std::uint64_t* strides, const int* lower, const int* upper,
                            unsigned channels, unsigned pixels, const unsigned* steps, int interleave,
                            int swizzle, int promotion, int fill) {
  return encode(map, address,
                "im2col" + list_of("sizes", sizes, rank) + list_of("strides", strides, rank - 1) +
                    list_of("lower", lower, rank - 2) + list_of("upper", upper, rank - 2) +
                    list_of("channels", &channels, 1) + list_of("pixels", &pixels, 1) +
                    list_of("steps", steps, rank),
                {type, interleave, swizzle, promotion, fill});
}

int cuGraphCreate(Graph** graph) { return give(graph, new Graph{.is_model = true}); }

int cuGraphAddKernelNode(Node** node, Graph* graph, Node* const* earlier, std::size_t count,
                         const driver::KernelNode* launch) {
  graph->nodes.push_back({static_cast<const Function*>(launch->function), graph->nodes.size()});
  for (std::size_t i = 0; i < count; ++i) note_edge(*earlier[i], graph->nodes.back(), "full");
  return give(node, &graph->nodes.back());
}

int cuGraphAddDependencies_v2(Graph* /*graph*/, Node* const* from, Node* const* to, const driver::Edge* edges,
                              std::size_t count) {
  for (std::size_t i = 0; i < count; ++i)
    note_edge(*from[i], *to[i], edges[i].type == 1 && edges[i].from_port == 1 ? "early" : "full");
  return 0;
}

int cuGraphExecKernelNodeSetParams(Graph* executable, const Node* node, const driver::KernelNode* launch) {
  const auto* function = static_cast<const Function*>(launch->function);
  // A real driver may keep the old cluster's shape, and say nothing.
  if (cluster_width(*function) != cluster_width(*node->function)) return driver::kInvalidValue;
  executable->nodes.at(node->number).function = function;
  return 0;
}

int cuStreamBeginCapture_v2() {
  frontier.clear();
  return give(&capturing, new Graph());
}
int cuStreamIsCapturing(void* /*stream*/, int* status) { return give(status, capturing != nullptr); }
int cuStreamGetCaptureInfo_v2(void* /*stream*/, int* /*status*/, void* /*id*/, Graph** graph,
                              Node* const** last, std::size_t* count) {
  *graph = capturing;
  *last = frontier.data();
  return give(count, frontier.size());
}
int cuStreamUpdateCaptureDependencies(void* /*stream*/, Node* const* last, std::size_t count) {
  frontier.assign(last, last + count);
  return 0;
}
int cuStreamEndCapture(void* /*stream*/, Graph** graph) {
  return give(graph, std::exchange(capturing, nullptr));
}
int cuGraphInstantiate(Graph** executable, const Graph* graph) { return give(executable, new Graph(*graph)); }
int cuGraphDestroy(Graph* graph) { return destroy(graph); }
int cuGraphExecDestroy(Graph* graph) { return destroy(graph); }

int cuGraphLaunch(const Graph* graph) {
  constexpr int kCaptureUnsupported = 900;
  if (capturing != nullptr) return kCaptureUnsupported;
  // Only the harness's kernels read their arguments, and those are never captured.
  for (const Node& node : graph->nodes) {
    if (graph->is_model) {
      gpu().clock_us += gpu().time_in_model_us(*node.function);
    } else {
      run(*node.function, nullptr);
    }
  }
  return 0;
}

int cuEventCreate(double** event) { return give(event, new double()); }
int cuEventDestroy_v2(double* event) { return destroy(event); }
int cuEventRecord(double* event) { return give(event, gpu().clock_us); }
int cuEventElapsedTime(float* milliseconds, const double* start, const double* end) {
  return give(milliseconds, (*end - *start) / 1000);
}
}
// NOLINTEND(readability-identifier-naming)
