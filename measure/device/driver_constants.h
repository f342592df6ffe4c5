#pragma once

// The driver API's numbers that kernfit uses, so that it builds without a toolkit. A test compares them with
// cuda.h.

#include <array>
#include <string_view>

namespace kernfit::driver {

constexpr int kSuccess = 0;
constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kNotFound = 500;
constexpr int kLaunchOutOfResources = 701;
constexpr int kLaunchTimeout = 702;
constexpr int kNotSupported = 801;

constexpr int kComputeMajor = 75;
constexpr int kComputeMinor = 76;
constexpr int kStaticSharedAttribute = 1;
constexpr int kConstantAttribute = 2;
constexpr int kLocalAttribute = 3;
constexpr int kRegistersAttribute = 4;
constexpr int kMaxDynamicSharedAttribute = 8;
constexpr int kPtxInput = 1;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kThreadLocalCapture = 1;

/// The first version of CUDA_KERNEL_NODE_PARAMS.
struct KernelNode {
  void* function = nullptr;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
};

constexpr int kSmResource = 1;
constexpr unsigned kGreenDefaultStream = 1;

/// The first version of CUdevResource.
struct DeviceResource {
  std::array<unsigned, 24> header{};
  unsigned sm_count = 0;
  std::array<unsigned, 11> rest{};
};

constexpr int kMapAlignment = 128;
constexpr int kMapUint8 = 0;
constexpr int kMapUint16 = 1;
constexpr int kMapUint32 = 2;
constexpr int kMapUint64 = 4;
constexpr int kNoInterleave = 0;
constexpr int kSwizzleNone = 0;
constexpr int kSwizzle32 = 1;
constexpr int kSwizzle64 = 2;
constexpr int kSwizzle128 = 3;
constexpr int kPromote128 = 2;
constexpr int kFillZeros = 0;

/// CUgraphEdgeData.
struct Edge {
  unsigned char from_port = 0;
  unsigned char to_port = 0;
  unsigned char type = 0;
  std::array<unsigned char, 5> reserved{};
};

/// Programmatic dependent launch: a kernel starts once every block before it has signalled or ended.
constexpr Edge kProgrammaticEdge{.from_port = 1, .type = 1};
/// The first release whose graphs have such edges.
constexpr int kEdgesVersion = 12030;
/// The first that lets a library add nodes to a graph that is being captured.
constexpr int kCaptureGraphVersion = 11030;
constexpr int kClustersVersion = 11080;
/// CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH. The height and the depth follow it.
constexpr int kClusterWidthAttribute = 11;
constexpr unsigned kSetCaptureDependencies = 1;

struct Property {
  /// A member of Target.
  std::string_view key;
  int attribute;
  int divisor = 1;
};

constexpr std::array<Property, 16> kProperties = {{
    {"threads_per_block", 1},
    {"block_dim_z", 4},
    {"grid_dim_x", 5},
    {"grid_dim_yz", 6},
    {"default_shared", 8},
    {"constant_memory", 9},
    {"registers_per_block", 12},
    {"clock_mhz", 13, 1000},
    {"sm_count", 16},
    {"l2_kib", 38, 1024},
    {"threads_per_sm", 39},
    {"shared_per_sm", 81},
    {"registers_per_sm", 82},
    {"shared_per_block", 97},
    {"blocks_per_sm", 106},
    {"reserved_shared", 111},
}};

constexpr int kMemoryClockKhz = 36;
constexpr int kMemoryBusBits = 37;
constexpr int kKernelTimeout = 17;
constexpr int kIntegrated = 18;

}  // namespace kernfit::driver
