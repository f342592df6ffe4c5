#include <gtest/gtest.h>

#include <atomic>

#include "core/target_catalog.h"
#include "tests/driver/stub_cubin.h"
#include "tuner/deploy/kernels.h"

namespace kernfit::test {
namespace {

using lowering::Network;

TEST(GeneratedKernels, EqualJobsShareOneThatIsCompiledOnce) {
  Network network;
  const auto add_job = [&](const char* formula, DType dtype, std::int64_t elements) {
    const auto output = network.add_storage(Network::Storage::Kind::Activation, dtype, {elements}).storage;
    network.jobs.push_back({.name = "job", .buffers = {{"output", {output}}}, .formula = formula});
  };
  add_job("// one", DType::F32, 64);
  add_job("// two", DType::F32, 64);
  add_job("// one", DType::F16, 64);
  add_job("// one", DType::F32, 65);
  add_job("// one", DType::F32, 64);
  std::vector<const Network::Job*> jobs(network.jobs.size());
  std::ranges::transform(network.jobs, jobs.begin(), [](const Network::Job& job) { return &job; });

  std::atomic<int> compiles = 0;
  const auto compile = [&](const std::string& source, const std::stop_token& /*stop*/) -> Outcome<Binary> {
    ++compiles;
    return Binary{source, "cubin", {{kernel_names(source, "__global__ void").at(0)}}};
  };
  const MeasurementContext measurement{.target = find_target("t4"),
                                       .pool = std::make_unique<CompilePool>(compile, 1)};
  const auto kernels = generate_kernels(jobs, network, measurement);
  ASSERT_EQ(kernels.size(), 5);
  EXPECT_EQ(compiles, 4);
  EXPECT_EQ(kernels[4], kernels[0]);
  EXPECT_EQ(kernels[4]->binary.cubin, "cubin");
}

}  // namespace
}  // namespace kernfit::test
