#include "measure/device/driver_constants.h"

#include <gtest/gtest.h>

#include <map>

#include "measure/device/device.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

namespace kernfit::driver {
namespace {

TEST(DriverConstants, AgreeWithCudaH) {
  for (const auto& [ours, theirs] : std::vector<std::pair<int, int>>{
           {kInvalidValue, CUDA_ERROR_INVALID_VALUE},
           {kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY},
           {kStubLibrary, CUDA_ERROR_STUB_LIBRARY},
           {kNoDevice, CUDA_ERROR_NO_DEVICE},
           {kNotFound, CUDA_ERROR_NOT_FOUND},
           {kSetCaptureDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES},
           {kStaticSharedAttribute, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
           {kConstantAttribute, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES},
           {kLocalAttribute, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES},
           {kRegistersAttribute, CU_FUNC_ATTRIBUTE_NUM_REGS},
           {kPtxInput, CU_JIT_INPUT_PTX},
           {kLaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES},
           {kLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT},
           {kNotSupported, CUDA_ERROR_NOT_SUPPORTED},
           {kKernelTimeout, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT},
           {kComputeMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
           {kComputeMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
           {kMaxDynamicSharedAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
           {kNonBlockingStream, CU_STREAM_NON_BLOCKING},
           {kThreadLocalCapture, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL},
           {kSmResource, CU_DEV_RESOURCE_TYPE_SM},
           {kGreenDefaultStream, CU_GREEN_CTX_DEFAULT_STREAM},
           {kMapAlignment, alignof(CUtensorMap)},
           {kMapUint8, CU_TENSOR_MAP_DATA_TYPE_UINT8},
           {kMapUint16, CU_TENSOR_MAP_DATA_TYPE_UINT16},
           {kMapUint32, CU_TENSOR_MAP_DATA_TYPE_UINT32},
           {kMapUint64, CU_TENSOR_MAP_DATA_TYPE_UINT64},
           {kNoInterleave, CU_TENSOR_MAP_INTERLEAVE_NONE},
           {kSwizzleNone, CU_TENSOR_MAP_SWIZZLE_NONE},
           {kSwizzle32, CU_TENSOR_MAP_SWIZZLE_32B},
           {kSwizzle64, CU_TENSOR_MAP_SWIZZLE_64B},
           {kSwizzle128, CU_TENSOR_MAP_SWIZZLE_128B},
           {kPromote128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B},
           {kFillZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE},
           {kProgrammaticEdge.from_port, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC},
           {kProgrammaticEdge.type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC},
           {kMemoryClockKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
           {kMemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
           {kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED}}) {
    EXPECT_EQ(ours, theirs);
  }
  EXPECT_EQ(sizeof(KernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
  EXPECT_EQ(offsetof(KernelNode, arguments), offsetof(CUDA_KERNEL_NODE_PARAMS_v1, kernelParams));
  EXPECT_EQ(sizeof(DeviceResource), sizeof(CUdevResource));
  EXPECT_EQ(offsetof(DeviceResource, sm_count), offsetof(CUdevResource, sm.smCount));
  EXPECT_EQ(sizeof(EncodedMap), sizeof(CUtensorMap));
  EXPECT_EQ(sizeof(Edge), sizeof(CUgraphEdgeData));
  EXPECT_EQ(offsetof(Edge, from_port), offsetof(CUgraphEdgeData, from_port));
  EXPECT_EQ(offsetof(Edge, type), offsetof(CUgraphEdgeData, type));
  const std::map<std::string_view, int> attributes = {
      {"threads_per_block", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
      {"block_dim_z", CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z},
      {"grid_dim_x", CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X},
      {"grid_dim_yz", CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y},
      {"default_shared", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK},
      {"constant_memory", CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY},
      {"registers_per_block", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
      {"clock_mhz", CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
      {"sm_count", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {"l2_kib", CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {"threads_per_sm", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
      {"shared_per_sm", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
      {"registers_per_sm", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
      {"shared_per_block", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {"blocks_per_sm", CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR},
      {"reserved_shared", CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK}};
  for (const Property& property : kProperties)
    EXPECT_EQ(property.attribute, attributes.at(property.key)) << property.key;
}

}  // namespace
}  // namespace kernfit::driver
#else
TEST(DriverConstants, AgreeWithCudaH) { GTEST_SKIP() << "cuda.h is absent"; }
#endif
