#include "core/target_catalog.h"
#include "kernels/verify/verify.h"
#include "measure/compile/compile_pool.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"
#include "tests/support/random_cases.h"

namespace kernfit::test {
namespace {

constexpr const char* kSmallKernel = R"(extern "C" __global__ void k(float* x) { x[threadIdx.x] = 1; })";

Toolchain toolchain_for(const char* target) {
  return choose_toolchain(find_toolchains(toolchain_search()), find_target(target));
}

std::string problem_of(CompilePool::Result result) {
  const Outcome<Binary> outcome = result.get();
  const auto* rejection = std::get_if<Rejection>(&outcome);
  return rejection == nullptr
             ? ""
             : std::string(to_string(rejection->verdict())) + ": " + rejection->findings.front().message;
}

TEST(CompilePool, AnErrorCarriesTheCompilersMessage) {
  CompilePool pool(toolchain_for("h100"), 90, {.processes = 1, .cache = {}});
  EXPECT_THAT(problem_of(pool.submit("__global__ void k() { oops; }")), Mentions("compile_error", "oops"));
  EXPECT_EQ(problem_of(pool.submit(kSmallKernel)), "");
}

TEST(CompilePool, AHangOrACrashCostsOneCompile) {
  for (const auto& [misbehaviour, problem] :
       {std::pair("sleep 600", "timeout"), {"kill -SEGV $$", "killed by signal 11"}}) {
    const Workspace folder;
    Toolchain toolchain = toolchain_for("h100");
    const std::string script = std::string(R"(test -e "$0" && exec "$@"; touch "$0"; )") + misbehaviour;
    toolchain.command.insert(toolchain.command.begin(), {"sh", "-c", script, folder.path("started")});
    CompilePool pool(toolchain, 90, {.processes = 1, .limit = std::chrono::seconds(3), .cache = {}});
    EXPECT_THAT(problem_of(pool.submit(kSmallKernel)), Mentions(problem));
    EXPECT_EQ(problem_of(pool.submit(kSmallKernel)), "");
  }
}

TEST(CompilePool, ACachedCubinNeedsNoCompiler) {
  const Workspace folder;
  Toolchain toolchain = toolchain_for("h100");
  const CompilePool::Options options{.processes = 1, .cache = folder.path("cache")};
  const auto compile_for = [&](std::int64_t arch) {
    CompilePool pool(toolchain, arch, options);
    return problem_of(pool.submit(kSmallKernel));
  };
  EXPECT_EQ(compile_for(90), "");
  toolchain.command = {"false"};
  EXPECT_EQ(compile_for(90), "");
  EXPECT_THAT(compile_for(80), Mentions("exited with code 1"));
}

TEST(CubinCache, ADamagedEntryIsAMiss) {
  const Workspace folder;
  const CubinCache cache(folder.path("cache"));
  cache.store("key", "cubin bytes");
  EXPECT_EQ(cache.find("key"), "cubin bytes");
  std::filesystem::resize_file(folder.path("cache/key.entry"), 36);
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST(CubinCache, ShrinksByDroppingTheLeastRecentlyUsed) {
  const Workspace folder;
  const CubinCache cache(folder.path("cache"));
  for (const char* key : {"old", "new"}) cache.store(key, std::string(1000, 'x'));
  std::filesystem::last_write_time(folder.path("cache/old.entry"),
                                   std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  cache.shrink_to(1500);
  EXPECT_FALSE(cache.find("old"));
  EXPECT_TRUE(cache.find("new"));
}

TEST(Toolchains, AreChosenByArchitectureBoardAndDriver) {
  const std::vector<Toolchain> found = {{"a", 13000, {87, 90}}, {"b", 12090, {53, 87, 90}}};
  EXPECT_EQ(choose_toolchain(found, find_target("h100")).version, 13000);
  EXPECT_EQ(choose_toolchain(found, find_target("jetson-nano")).version, 12090);
  EXPECT_EQ(choose_toolchain(found, find_target("jetson-agx-orin")).version, 12090);
  EXPECT_EQ(choose_toolchain(found, find_target("h100"), 12020).version, 12090);
  EXPECT_THAT(error_of<EnvironmentError>([&] { choose_toolchain(found, find_target("h100"), 11080); }),
              Mentions("too new for the driver"));
  EXPECT_THAT(error_of<EnvironmentError>([&] { choose_toolchain({found[0]}, find_target("v100")); }),
              Mentions("does not know sm_70", "pip install"));
}

class EveryFamily : public testing::TestWithParam<const char*> {};

// The emulator replaces the PTX wrappers, so only NVRTC shows that they are right for an architecture.
TEST_P(EveryFamily, CompilesAndFits) {
  const Target target = find_target(GetParam());
  CompilePool pool(toolchain_for(GetParam()), target.arch, {.processes = 1, .cache = {}});
  for (const auto& [op, family] : std::vector<std::pair<std::string, std::string>>{{"conv2d", "mma"},
                                                                                   {"conv2d", "simt"},
                                                                                   {"conv2d", "stem"},
                                                                                   {"conv2d", "depthwise"},
                                                                                   {"conv_transpose", "simt"},
                                                                                   {"matmul", "mma"},
                                                                                   {"attention", "mma"},
                                                                                   {"attention", "simt"},
                                                                                   {"softmax", "rows"},
                                                                                   {"layer_norm", "rows"},
                                                                                   {"pool2d", "pool"},
                                                                                   {"nms", "scan"},
                                                                                   {"nms", "mask"}}) {
    if (target.arch < 75 && (family == "mma" || family == "stem")) continue;
    for (std::uint64_t seed = 0; seed < (op == "conv2d" ? 2 : 1); ++seed) {
      const RandomCase drawn =
          random_case(op, family, target, 10000000, seed + static_cast<std::uint64_t>(target.arch));
      Outcome<Binary> binary = pool.submit(drawn.emitted.source).get();
      ASSERT_EQ(binary.index(), 0) << drawn.describe()
                                   << std::get<Rejection>(binary).findings.front().message;
      EXPECT_EQ(verify_binary(drawn.emitted.plan, std::get<Binary>(binary), target).index(), 0)
          << drawn.describe();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Boards, EveryFamily, testing::Values("sm_53", "sm_70", "sm_75", "sm_86", "sm_120"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace kernfit::test
