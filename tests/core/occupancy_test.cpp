// NVIDIA's own calculator is the oracle for the launch rule.

#include "core/occupancy.h"

#include <cuda_occupancy.h>
#include <gtest/gtest.h>

#include "core/target_catalog.h"
#include "kernels/verify/launch_limits.h"

namespace kernfit {
namespace {

int nvidias_resident_blocks(const Target& target, int threads, int registers, std::size_t shared) {
  cudaOccDeviceProp device;
  device.computeMajor = static_cast<int>(target.arch / 10);
  device.computeMinor = static_cast<int>(target.arch % 10);
  device.maxThreadsPerBlock = static_cast<int>(target.threads_per_block);
  device.maxThreadsPerMultiprocessor = static_cast<int>(target.threads_per_sm);
  device.regsPerBlock = static_cast<int>(target.registers_per_block);
  device.regsPerMultiprocessor = static_cast<int>(target.registers_per_sm);
  device.warpSize = 32;
  device.sharedMemPerBlock = static_cast<std::size_t>(target.default_shared);
  device.sharedMemPerMultiprocessor = static_cast<std::size_t>(target.shared_per_sm);
  device.numSms = static_cast<int>(target.sm_count);
  device.sharedMemPerBlockOptin = static_cast<std::size_t>(target.shared_per_block);
  device.reservedSharedMemPerBlock = static_cast<std::size_t>(target.reserved_shared);
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = device.maxThreadsPerBlock;
  kernel.numRegs = registers;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = device.sharedMemPerBlockOptin;
  const cudaOccDeviceState state;
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared) !=
      CUDA_OCC_SUCCESS)
    return -1;
  return result.activeBlocksPerMultiprocessor;
}

std::vector<Target> architectures() {
  std::vector<Target> targets = known_targets();
  std::erase_if(targets, [](const Target& target) { return !target.name.starts_with("sm_"); });
  return targets;
}

TEST(LaunchRule, AgreesWithNvidiaForEveryArchitectureRegisterCountAndBlockSize) {
  ASSERT_GE(architectures().size(), 16U);
  for (const Target& target : architectures()) {
    for (int registers = 1; registers <= 255; ++registers) {
      for (int threads = 1; threads <= 1025; ++threads) {
        const int expected = nvidias_resident_blocks(target, threads, registers, 0);
        const bool accepted =
            check_launch({.block = {threads, 1, 1}}, {.registers = registers}, target).empty();
        ASSERT_TRUE(accepted == (expected > 0) && resident_blocks(target, threads, registers, 0) == expected)
            << target.name << ": " << threads << " threads of " << registers << " registers; NVIDIA says "
            << expected;
      }
    }
  }
}

TEST(LaunchRule, AgreesWithNvidiaOnSharedMemory) {
  for (const Target& target : architectures()) {
    for (std::int64_t shared = 0; shared <= target.shared_per_block + 256; shared += 32) {
      for (const std::int64_t bytes : {shared, shared + 1}) {
        ASSERT_EQ(resident_blocks(target, 32, 16, bytes),
                  nvidias_resident_blocks(target, 32, 16, static_cast<std::size_t>(bytes)))
            << target.name << ": " << bytes << " bytes";
      }
    }
  }
}

}  // namespace
}  // namespace kernfit
