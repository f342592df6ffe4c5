#include "tests/support/verify_fixture.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* kPlain = R"(extern "C" __global__ void k(float* x) { x[threadIdx.x] = 1; })";
constexpr const char* kFamily = R"(namespace ops {
template <class T, int N> __global__ void scale(T* x) { __shared__ T s[N]; s[threadIdx.x] = x[0]; __syncthreads(); x[threadIdx.x] = s[1]; }
template __global__ void scale<float, 4>(float*);
template __global__ void scale<float, 8>(float*);
__global__ void clear(int* x) { x[threadIdx.x] = 0; }
})";

using FieldFailure = Verify;

TEST_F(FieldFailure, NmsWithTooManyThreadsForAJetsonNano) {
  const Json verification = result(hungry_kernel("__maxnreg__(35)"), "--target jetson-nano --block 1024");
  EXPECT_EQ(verification.at("verdict"), "resource_overflow");
  EXPECT_EQ(verification.at("exact"), false);
  EXPECT_EQ(verification.at("resources").at("registers"), 35);
  EXPECT_EQ(verification.at("resources").at("max_block"), 768);
  const Json& finding = verification.at("findings").at(0);
  EXPECT_EQ(finding.at("resource"), "registers");
  EXPECT_EQ(finding.at("used"), 40960);
  EXPECT_EQ(finding.at("allowed"), 32768);
  EXPECT_THAT(text_at(finding, "fix"), Mentions("at most 768 threads"));
  EXPECT_EQ(run("k.cu", "--target jetson-nano --block 768").status, 0);
}

TEST_F(FieldFailure, PatchConvolutionWithMoreSharedMemoryThanAnRtx4090Has) {
  const Json finding = result(R"(__global__ void k(char* x) {
  __shared__ char patch[174916];
  patch[x[0]] = x[1];
  __syncthreads();
  x[threadIdx.x] = patch[x[2]];
})",
                              "--target rtx4090 --block 256")
                           .at("findings")
                           .at(0);
  EXPECT_EQ(finding.at("used"), 174916);
  EXPECT_EQ(finding.at("allowed"), 101376);
  EXPECT_THAT(text_at(finding, "fix"), Mentions("dynamic shared memory cannot help", "101376"));

  const std::string patches = "conv2d:c=3,h=224,k=768,r=16,stride=16";
  ASSERT_EQ(here.run({"tune", patches, "--target", "rtx4090", "--trials", "1"}).status, 0);
  here.write("winner.txt", here.run({"show", patches, "--target", "rtx4090"}).out);
  EXPECT_EQ(run(patches, "--schedule winner.txt --target rtx4090").status, 0);
}

TEST_F(FieldFailure, DynamicSharedMemoryBeyondAnRtx2070Super) {
  here.write("k.cu", kPlain);
  const Finished finished = run("k.cu", "--target rtx2070s,v100,a100 --block 128 --shared 98304");
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.out, testing::ContainsRegex("rtx2070s +resource_overflow.* 98304 of 65536"));
  EXPECT_THAT(finished.out, testing::ContainsRegex("v100 +valid.* 98304 of 98304"));
  EXPECT_THAT(finished.out, testing::ContainsRegex("a100 +valid.* 98304 of 166912"));
}

TEST_F(FieldFailure, BrokenToolchainOversizedKernelAndForgottenBindAreToldApart) {
  const std::string layer = "conv2d:c=512,h=7,k=512,r=3,pad=1";
  const Finished broken =
      here.run({"tune", layer, "--target", "v100", "--nvrtc", here.write("libnvrtc.so.12", "junk")});
  EXPECT_EQ(broken.status, 3);
  EXPECT_THAT(broken.err, Mentions("no working NVRTC", "pip install"));
  EXPECT_FALSE(std::filesystem::exists(here.path("kernfit.db")));

  const std::string schedule = here.run({"show", layer, "--target", "v100"}).out;
  const auto verdict_with = [&](const std::string& step, const std::string& replacement) {
    std::string edited = schedule;
    const std::size_t start = edited.find(step);
    here.write("s.txt", edited.replace(start, edited.find('\n', start) - start, replacement));
    return run(layer, "--schedule s.txt --target v100 --json").json().at("results").at(0).at("verdict");
  };
  EXPECT_EQ(verdict_with("bind thread", "bind thread threadIdx.x"), "valid");
  // Winograd's loop of rows has a prefix.
  const std::size_t name = schedule.rfind(' ', schedule.find("m_block")) + 1;
  const std::string m = schedule.substr(name, schedule.find("_block", name) - name);
  EXPECT_EQ(verdict_with("split " + m + " ", "split " + m + " 8192 -> " + m + "_block " + m + "_tile"),
            "resource_overflow");
  EXPECT_EQ(verdict_with("bind thread", ""), "missing_bind");
}

TEST_F(Verify, KernelsAreNamedAsTheSourceSpellsThem) {
  EXPECT_EQ(result(kFamily, "--target t4 --block 4 --kernel clear").at("kernel"), "ops::clear");
  EXPECT_EQ(
      result(kFamily, "--target t4 --block 4 --kernel scale<float,8>").at("resources").at("static_shared"),
      32);
  EXPECT_EQ(result(kFamily, "--target t4 --block 4 --kernel ops::scale<double,16>")
                .at("resources")
                .at("static_shared"),
            128);
  EXPECT_THAT(run("k.cu", "--target t4 --block 4 --kernel scale").err,
              Mentions("2 such kernels", "scale<float, 8>"));
  const Finished missing = run("k.cu", "--target t4 --block 4 --kernel nope");
  EXPECT_EQ(missing.status, 2);
  EXPECT_THAT(missing.err, Mentions("no kernel 'nope'", "ops::clear"));
}

TEST_F(Verify, AWholeProgramWithHostCodeAndIncludesIsChecked) {
  std::filesystem::create_directory(here.path("it's $(here)"));
  here.write("it's $(here)/tile.h", "constexpr int kTile = 64;");
  const std::string path = here.write("it's $(here)/main.cu", R"(#include <cstdio>
#include <cuda_fp16.h>
#include "tile.h"
__global__ void k(__half* x) { __shared__ __half s[kTile]; s[threadIdx.x] = x[0]; __syncthreads(); x[threadIdx.x] = s[1]; }
int main() { k<<<1, 64>>>(nullptr); std::puts("done"); })");
  const Finished finished = run(path, "--target jetson-nano,h100 --block 64 --json");
  ASSERT_EQ(finished.status, 0) << finished.out << finished.err;
  const Json all = finished.json();
  for (const Json& verification : all.at("results").as_array())
    EXPECT_EQ(verification.at("resources").at("static_shared"), 128);
}

TEST_F(Verify, SourceReadsAlikeHoweverItWasSaved) {
  EXPECT_THAT(findings("\xEF\xBB\xBF\r\n__global__ void k(float* x) {\r\n  x[0] += 1;\r\n}\r\n",
                       "--target T4 --block 2"),
              ElementsAre("missing_bind threadIdx.x:3"));
}

TEST_F(Verify, FindingsNameTheFileAsItWasTyped) {
  here.write("k.cu", kPlain);
  EXPECT_EQ(
      run("k.cu", "--target t4 --block 32 --grid 2 --json").json().at_pointer("/results/0/findings/0/file"),
      "k.cu");
}

TEST_F(Verify, ACubinIsCheckedForResourcesAndSaysWhatItCannotShow) {
  compile(hungry_kernel("__maxnreg__(96)"), "a100", "k.cubin");
  const Finished fits = run("k.cubin", "--target a100,rtx3090 --block 640 --grid 9");
  EXPECT_EQ(fits.status, 0);
  EXPECT_THAT(fits.out, Mentions("Not checked: binds"));
  EXPECT_THAT(run("k.cubin", "--target a100 --block 641").out, Mentions("resource_overflow", "at most 640"));
  for (const std::string other : {"t4", "jetson-agx-orin", "h100"}) {
    EXPECT_THAT(run("k.cubin", "--block 32 --target " + other).out,
                Mentions("unsupported", "the cubin is for sm_80"));
  }
}

TEST_F(Verify, PtxIsAssembledForEachLaterTarget) {
  compile(kPlain, "t4", "k.ptx");
  EXPECT_EQ(run("k.ptx", "--target t4,a100,h100 --block 32").status, 0);
  EXPECT_THAT(run("k.ptx", "--target h100 --block 32 --grid 2").out, Mentions("missing_bind", "blockIdx.x"));
  EXPECT_THAT(run("k.ptx", "--target v100 --block 32").out, Mentions("unsupported", "the PTX is for sm_75"));
}

TEST_F(Verify, BadFilesExitWith2AndSayWhatTheyAre) {
  compile(kPlain, "t4", "whole.cubin");
  const std::string cubin = read_file(here.path("whole.cubin"), kMaxTextFileBytes);
  here.write("cut.cubin", cubin.substr(0, cubin.size() - 1));
  here.write("half.cubin", cubin.substr(0, cubin.size() / 2));
  here.write("text.cubin", kPlain);
  here.write("empty.cu", "");
  here.write("none.cu", "__device__ int unused() { return 1; }");
  here.write("source.ptx", kPlain);
  for (const auto& [file, cause] :
       std::vector<std::pair<std::string, std::string>>{{"cut.cubin", "truncated"},
                                                        {"half.cubin", "truncated"},
                                                        {"text.cubin", "not an ELF file"},
                                                        {"/bin/true", "no CUDA kernel"},
                                                        {"empty.cu", "is empty"},
                                                        {"none.cu", "has no kernel"},
                                                        {"source.ptx", "is not PTX"},
                                                        {"absent.cu", "cannot read"}}) {
    const Finished finished = run(file, "--target t4 --block 32");
    EXPECT_EQ(finished.status, 2) << file;
    EXPECT_THAT(finished.err, Mentions(file, cause));
  }
}

TEST_F(Verify, ASourceThatNeverFinishesCompilingTimesOut) {
  const Json verification = result(R"(template <int Depth, long Path> __device__ float f() {
  if constexpr (Depth == 0) return Path; else return f<Depth - 1, 2 * Path>() + f<Depth - 1, 2 * Path + 1>();
}
__global__ void k(float* x) { x[0] = f<50, 0>(); })",
                                   "--target t4 --block 1 --compile-timeout 1s");
  EXPECT_EQ(verification.at("verdict"), "timeout");
  EXPECT_THAT(text_at(verification.at("findings").at(0), "message"), Mentions("1 s"));
}

TEST_F(Verify, APragmaCannotImitateTheAssembler) {
  const Json verification =
      result(std::string("#pragma message(\"ptxas info    : Used 255 registers\")\n") + kPlain,
             "--target t4 --block 1024");
  EXPECT_THAT(verification.at("findings").as_array(), IsEmpty());
}

TEST_F(Verify, TheFlagChoosesTheCompilerAndExactnessFollows) {
  EXPECT_EQ(result(kPlain, "--target h100 --block 1 --nvrtc 13.0").at("exact"), true);
  const Json older = result(kPlain, "--target h100 --block 1 --nvrtc 12.9");
  EXPECT_EQ(older.at("compiler"), "nvrtc 12.9");
  EXPECT_EQ(older.at("exact"), false);
}

TEST(TargetsCommand, WritesAConnectedGpuAsAFileThatWorksAsATarget) {
  Workspace here;
  EXPECT_EQ(here.run({"targets", "--connected"}).status, 3);
  here.simulate_gpu();
  ASSERT_EQ(here.run({"targets", "--connected", "-o", "mine.toml"}).status, 0);
  EXPECT_EQ(here.run({"targets", "mine.toml", "--json"}).json().at("targets").at(0).at("sm_count"),
            here.run({"targets", "--connected", "--json"}).json().at("targets").at(0).at("sm_count"));
  EXPECT_THAT(here.run({"targets", "--connected", "-o", "mine.toml"}).err, Mentions("exists already"));
  EXPECT_THAT(here.run({"targets"}).out, Mentions("jetson-nano", "sm_120"));
}

TEST(Doctor, GivesARemedyForEachFailure) {
  Workspace here;
  const Finished bare = here.run({"doctor", "--nvrtc", here.write("libnvrtc.so.12", "junk"), "--json"});
  EXPECT_EQ(bare.status, 3);
  std::vector<std::string> failed;
  const Json report = bare.json();
  for (const Json& check : report.at("checks").as_array()) {
    if (check.at("status") != "failed") continue;
    failed.push_back(text_at(check, "check"));
    EXPECT_NE(check.at("remedy"), "");
  }
  EXPECT_THAT(failed, ElementsAre("compiler", "driver"));
  EXPECT_EQ(here.run({"doctor", "--target", "jetson-nano"}).status, 0);
  here.simulate_gpu();
  EXPECT_THAT(here.run({"doctor"}).out, Mentions("gave the right result", "This set-up can tune."));
}

}  // namespace
}  // namespace kernfit::test
