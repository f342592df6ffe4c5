#include "tuner/deploy/standalone.h"

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <map>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/text.h"
#include "kernels/ir/l2_hints.h"
#include "measure/device/cuda_device.h"
#include "runtime/bundle.h"

namespace kernfit {
namespace {

std::string shape_comment(const Buffer& buffer) {
  return fmt::format("//   {}: {} [{}]\n", buffer.name, to_string(buffer.dtype),
                     fmt::join(buffer.shape, ", "));
}

/// Without a weight transform, packing only moves bits. Only FP32 weights have a transform.
std::string_view packed_type(const Buffer& buffer, const Packing& packing) {
  if (!packing.transform.empty()) return "float";
  return size_of(buffer.dtype) == 2 ? "short" : "int";
}

std::string pack_kernel(const Buffer& buffer, const Packing& packing) {
  const std::vector<std::int64_t> view = transformed_view(packing);
  std::string text = fmt::format(
      "__global__ void make_{0}(const {1}* source, {1}* packed) {{\n  const long long index = 256ll * "
      "blockIdx.x + threadIdx.x;\n  long long place[{2}] = {{}};\n",
      buffer.name, packed_type(buffer, packing), view.size());
  std::int64_t inner = buffer.elements();
  for (const auto& [axis, step, extent] : packing.dims)
    text += fmt::format("  place[{}] += index / {} % {} * {};\n", axis, inner /= extent, extent, step);
  std::string inside = "true";
  std::string from = "0";
  for (std::size_t axis = 0; axis < packing.view.size(); ++axis) {
    inside += fmt::format(" && place[{}] < {}", axis, view[axis]);
    from = fmt::format("({}) * {} + place[{}]", from, packing.view[axis], axis);
  }
  if (packing.transform.empty()) {
    return text + fmt::format("  if (index < {}) packed[index] = {} ? source[{}] : 0;\n}}\n\n",
                              buffer.elements(), inside, from);
  }
  return text + fmt::format(R"(  static const double transform[] = {{{0}}};
  const int row = place[{1}], length = {2} ? {3} : 0;
  double sum = 0;
  for (place[{1}] = 0; place[{1}] < length; ++place[{1}]) sum += transform[row * length + place[{1}]] * source[{4}];
  if (index < {5}) packed[index] = sum;
}}

)",
                            fmt::join(packing.transform, ", "), packing.transform_axis, inside,
                            packing.view.at(static_cast<std::size_t>(packing.transform_axis)), from,
                            buffer.elements());
}

/// It becomes whatever type of 128 bytes the kernel takes.
constexpr std::string_view kMapArgument = R"(struct MapArgument {
  CUtensorMap map;

  template <class Parameter>
  operator Parameter() const {
    static_assert(sizeof(Parameter) == sizeof map, "a tensor map has 128 bytes");
    Parameter parameter;
    memcpy(&parameter, &map, sizeof map);
    return parameter;
  }
};

)";

/// Statements that declare the map under its own name.
std::string encode_map(const TensorMap& map, const std::string& address) {
  const auto list = [](std::string_view type, std::string_view name,
                       const std::vector<std::int64_t>& values) {
    return fmt::format("    const {} {}[5] = {{{}}};\n", type, name, fmt::join(values, ", "));
  };
  const bool is_tiled = map.lower_corner.empty();
  return fmt::format(
      R"(  MapArgument {0};
  {{
{1}    if (cuTensorMapEncode{2}(&{0}.map, CUtensorMapDataType({3}), {4},
            const_cast<char*>({5}), sizes, strides, {6}, steps,
            CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle({7}), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
      return cudaErrorInvalidValue;
  }}
)",
      map.name,
      list("cuuint64_t", "sizes", map.sizes) + list("cuuint64_t", "strides", map.strides) +
          list("cuuint32_t", "box", map.box) + list("cuuint32_t", "steps", map.steps) +
          (is_tiled ? "" : list("int", "lower", map.lower_corner) + list("int", "upper", map.upper_corner)),
      is_tiled ? "Tiled" : "Im2col", element_type_of(map), map.sizes.size(), address,
      is_tiled ? "box" : "lower, upper, box[0], box[1]", swizzle_of(map));
}

class StandaloneWriter {
 public:
  explicit StandaloneWriter(const Plan& plan) : plan_(plan) {
    for (const Buffer& buffer : plan.buffers) {
      const bool is_input = buffer.role == BufferRole::Input;
      if (is_input || buffer.role == BufferRole::Output) {
        comments += shape_comment(buffer);
        addresses_[buffer.name] =
            fmt::format("static_cast<{}char*>({})", is_input ? "const " : "", buffer.name);
        if (is_launched(buffer.name))
          launch_parameters += fmt::format("{}void* {}, ", is_input ? "const " : "", buffer.name);
      } else {
        add_workspace(buffer);
      }
    }
    for (const Scalar& scalar : plan.scalars) {
      if (l2_hints::is_scalar(scalar.name)) {
        addresses_[scalar.name] = "0";
        continue;
      }
      launch_parameters += fmt::format("{} {}, ", scalar.dtype == DType::I32 ? "int" : "float", scalar.name);
      comments += fmt::format("//   {}: tuned with {}\n", scalar.name, scalar.value);
      addresses_[scalar.name] = scalar.name;
    }
    if (!plan.maps.empty()) add_maps();
    for (const Launch& launch : plan.launches) add_launch(launch);
  }

  std::string comments;
  std::string includes = "#include <cuda_runtime.h>\n";
  std::string kernels;
  std::string prepare_parameters;
  std::string prepare_body;
  std::string launch_parameters;
  std::string launch_body;
  std::int64_t workspace_bytes = 0;

 private:
  [[nodiscard]] bool is_launched(const std::string& name) const {
    return std::ranges::any_of(
               plan_.launches,
               [&](const Launch& launch) { return std::ranges::count(launch.arguments, name) > 0; }) ||
           std::ranges::count(plan_.maps, name, &TensorMap::buffer) > 0;
  }

  void add_workspace(const Buffer& buffer) {
    const std::string address = addresses_[buffer.name] =
        fmt::format("static_cast<char*>(workspace) + {}", workspace_bytes);
    workspace_bytes += round_up(buffer.bytes(), Bundle::kAlignment);
    if (buffer.role == BufferRole::Zeroed)
      prepare_body += fmt::format("  cudaMemsetAsync({}, 0, {}, stream);\n", address, buffer.bytes());
    if (!buffer.packing) return;
    kernels += pack_kernel(buffer, *buffer.packing);
    prepare_parameters += fmt::format("const void* {}, ", buffer.packing->source);
    prepare_body += fmt::format(
        "  make_{0}<<<{1}, 256, 0, stream>>>(static_cast<const {2}*>({3}), reinterpret_cast<{2}*>({4}));\n",
        buffer.name, ceil_div(buffer.elements(), 256), packed_type(buffer, *buffer.packing),
        buffer.packing->source, address);
  }

  void add_maps() {
    includes =
        "// Compile with -gencode arch=compute_90a,code=sm_90a, and link with -lcuda.\n#include <cuda.h>\n" +
        includes + "#include <string.h>\n";
    kernels += kMapArgument;
    launch_body +=
        "  // The driver encodes only on a thread that has a context.\n  CUcontext context = nullptr;\n"
        "  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) cudaFree(nullptr);\n";
    for (const TensorMap& map : plan_.maps) {
      launch_body += encode_map(map, addresses_.at(map.buffer));
      addresses_[map.name] = map.name;
    }
  }

  void add_launch(const Launch& launch) {
    std::vector<std::string> arguments(launch.arguments.size());
    std::ranges::transform(launch.arguments, arguments.begin(),
                           [&](const std::string& name) { return addresses_.at(name); });
    prepare_body +=
        fmt::format("  cudaFuncSetAttribute({}, cudaFuncAttributeMaxDynamicSharedMemorySize, {});\n",
                    launch.kernel, launch.dynamic_shared);
    launch_body += fmt::format("  {}<<<dim3({}), dim3({}), {}, stream>>>(\n      {});\n", launch.kernel,
                               fmt::join(launch.grid, ", "), fmt::join(launch.block, ", "),
                               launch.dynamic_shared, fmt::join(arguments, ",\n      "));
  }

  const Plan& plan_;
  std::map<std::string, std::string> addresses_;
};

}  // namespace

std::string standalone_source(const std::string& name, const std::string& workload, const Plan& plan,
                              const std::string& source) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name.front())) != 0 ||
      !std::ranges::all_of(name, is_letter))
    throw input_error("'{}' is no C identifier", printable(name));
  // In a namespace of their own, and without C linkage, the kernels of several such files link together.
  std::string kernels = boost::erase_all_copy(source, "extern \"C\" ");
  boost::replace_all(kernels, "__CUDA_ARCH__", "KF_ARCH");
  const StandaloneWriter writer(plan);
  return fmt::format(R"(// {1}
//
// Every buffer is in device memory, row-major, and aligned to 16 bytes:
{2}//   workspace: {0}_workspace_bytes
// Call {0}_prepare once, and {0}_launch as often as you like. Launches that share a workspace must not overlap.

{10}
// nvcc's pass for the host reads the kernels too.
#ifdef __CUDA_ARCH__
#define KF_ARCH __CUDA_ARCH__
#else
#define KF_ARCH {11}
#endif

namespace {0}_kernels {{

{3}
{4}}}  // namespace {0}_kernels

using namespace {0}_kernels;

extern "C" const size_t {0}_workspace_bytes = {5};

extern "C" cudaError_t {0}_prepare({6}void* workspace, cudaStream_t stream) {{
{7}  return cudaGetLastError();
}}

extern "C" cudaError_t {0}_launch({8}void* workspace, cudaStream_t stream) {{
{9}  return cudaGetLastError();
}}
)",
                     name, printable(workload), writer.comments, kernels, writer.kernels,
                     writer.workspace_bytes, writer.prepare_parameters, writer.prepare_body,
                     writer.launch_parameters, writer.launch_body, writer.includes,
                     plan.maps.empty() ? 800 : 900);
}

}  // namespace kernfit
