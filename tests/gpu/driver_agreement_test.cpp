// Launches kernels that fit and kernels that do not, and compares the driver's answer with the verifier's.

#include <fmt/format.h>

#include <random>

#include "core/arithmetic.h"
#include "kernels/verify/launch_limits.h"
#include "measure/device/cuda_device.h"
#include "tests/gpu/gpu_fixture.h"
#include "tests/support/verify_fixture.h"

namespace kernfit::test {
namespace {

/// Each returns at once when its pointer is null, so that any launch is harmless.
std::vector<std::string> subjects(const Target& target) {
  const auto holding = [](const std::string& attributes, const std::string& declaration) {
    return fmt::format(R"(extern "C" __global__ void {} k(char* x, int i) {{
      if (x == nullptr) return;
      {}; data[i] = x[0]; __syncthreads(); x[threadIdx.x] = data[x[1]]; }})",
                       attributes, declaration);
  };
  std::vector<std::string> sources;
  for (int registers = 24; registers <= 170; registers += 3)
    sources.push_back(hungry_kernel(fmt::format("__maxnreg__({})", registers)));
  for (const int bound : {1, 32, 33, 96, 200, 384, 512, 641, 1000, 1024})
    sources.push_back(hungry_kernel(fmt::format("__launch_bounds__({})", bound)));
  for (const int bytes : {16, 1008, 1024, 4096, 20000, 32768, 49136, 49152})
    sources.push_back(holding("", fmt::format("__shared__ char data[{}]", bytes)));
  for (const int bytes : {1000, 16000, 530000, 600000})
    sources.push_back(holding("", fmt::format("volatile char data[{}]", bytes)));
  for (const char* cluster : {"2", "3", "2, 2", "2, 2, 2", "8", "9", "4, 4"}) {
    if (target.cluster_blocks > 0)
      sources.push_back(holding(fmt::format("__cluster_dims__({})", cluster), "__shared__ char data[64]"));
  }
  return sources;
}

struct Probe {
  Launch launch;
  bool near_a_limit = true;
};

/// The limits here come from the device and the cubin, and every multiple of 128 threads is probed, so that
/// the verifier's own rule does not choose its examination.
std::vector<Probe> probes(const KernelResources& kernel, const Target& target, std::mt19937& random) {
  const Dim3 grid = kernel.cluster.value_or(Dim3{1, 1, 1});
  const std::int64_t room = target.shared_per_block - kernel.static_shared;
  std::vector<Probe> all;
  for (const std::int64_t step : {0, 1}) {
    for (std::int64_t threads = 128; threads <= 1024; threads += 128) {
      all.push_back(
          {{.grid = grid, .block = {threads + step, 1, 1}}, threads == largest_block(kernel, target)});
    }
    all.push_back({{.grid = grid, .block = {kernel.launch_bound.value_or(1024) + step, 1, 1}}});
    all.push_back({{.grid = grid, .block = {1, 1, target.block_dim_z + step}}});
    all.push_back({{.grid = grid, .dynamic_shared = room + step}});
    all.push_back({{.grid = {grid[0], target.grid_dim_yz + step, grid[2]}}});
    all.push_back({{.grid = {grid[0], grid[1], target.grid_dim_yz + step}}});
    all.push_back({{.grid = {grid[0] + step, grid[1], grid[2]}}, kernel.cluster.has_value()});
  }
  all.push_back({{.grid = {target.grid_dim_x + 1, grid[1], grid[2]}}});
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random()) % most; };
  for (int i = 0; i < 16; ++i) {
    all.push_back({{.grid = {up_to(8), up_to(4), up_to(2)},
                    .block = {up_to(64), up_to(8), up_to(4)},
                    .dynamic_shared = up_to(room * 3 / 2)},
                   false});
  }
  return all;
}

bool driver_accepts(Device& device, Module& module, const Launch& launch) {
  try {
    Call call{module.kernel("k", launch.dynamic_shared), launch.grid, launch.block, launch.dynamic_shared};
    call.add(DeviceAddress{0}, 0);
    device.launch(call);
    return true;
  } catch (const DeviceError&) {
    return false;
  }
}

TEST_F(Gpu, TheVerifierAndTheDriverAgreeOnEveryLaunch) {
  std::vector<CompilePool::Result> compiled;
  for (std::string& source : subjects(measurement.target))
    compiled.push_back(measurement.pool->submit(std::move(source)));
  const std::unique_ptr<Device> device = open_cuda_device(0);
  const GuardedBuffer witness(*device, 4);
  std::mt19937 random(1);
  int pairs = 0;
  int refused = 0;
  int near_a_limit = 0;
  for (CompilePool::Result& result : compiled) {
    const Binary binary = std::get<Binary>(result.get());
    const KernelResources& kernel = binary.kernels.at(0);
    const std::unique_ptr<Module> module = device->load(binary);
    for (const auto& [launch, is_near] : probes(kernel, measurement.target, random)) {
      const bool accepted = driver_accepts(*device, *module, launch);
      EXPECT_EQ(check_launch(launch, kernel, measurement.target).empty(), accepted)
          << fmt::format("grid {}, block {}, {} + {} shared bytes, {} registers, stack {}",
                         fmt::join(launch.grid, ","), fmt::join(launch.block, ","), kernel.static_shared,
                         launch.dynamic_shared, kernel.registers, kernel.stack);
      ++pairs;
      refused += accepted ? 0 : 1;
      near_a_limit += is_near ? 1 : 0;
    }
    // Reading waits for the launches, and throws if one of them broke the context.
    ASSERT_TRUE(witness.guards_intact());
  }
  fmt::print("{} kernels, {} pairs, {} refused by the driver, {} within one step of a limit\n",
             compiled.size(), pairs, refused, near_a_limit);
  EXPECT_GE(pairs, 2000);
  EXPECT_GT(refused, pairs / 3);
  EXPECT_LT(refused, pairs * 2 / 3);
}

}  // namespace
}  // namespace kernfit::test
