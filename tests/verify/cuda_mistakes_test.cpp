// One small mistake in a user's CUDA a test, each beside a near twin that is valid.

#include "tests/support/verify_fixture.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

using CudaMistake = Verify;

constexpr const char* kPlain = "__global__ void k(float* x) {\n  x[threadIdx.x] = 1;\n}";
constexpr const char* kEveryAxis = R"(__global__ void k(float* x) {
  x[threadIdx.x + threadIdx.y + threadIdx.z + blockIdx.x + blockIdx.y + blockIdx.z] = 1;
})";
constexpr const char* kTile = R"(__global__ void k(char* x) {
  __shared__ char tile[BYTES];
  tile[x[0]] = x[1];
  __syncthreads();
  x[threadIdx.x] = tile[x[2]];
})";

TEST_F(CudaMistake, TooManyRegistersForTheBlock) {
  const std::string source = hungry_kernel("__maxnreg__(86)");
  EXPECT_THAT(findings(source, "--target t4 --block 641"), ElementsAre("resource_overflow registers"));
  EXPECT_THAT(findings(source, "--target t4 --block 640"), IsEmpty());
}

TEST_F(CudaMistake, TheSuggestedLaunchBoundFitsAndSpillsWhatWasSaid) {
  const Json before = result(hungry_kernel(""), "--target t4 --block 1024");
  const Json after = result(hungry_kernel("__launch_bounds__(1024)"), "--target t4 --block 1024");
  EXPECT_EQ(after.at("verdict"), "valid");
  const std::int64_t spilled = integer_at(after.at("resources"), "spill_bytes");
  EXPECT_GT(spilled, 0);
  EXPECT_THAT(text_at(before.at("findings").at(0), "fix"),
              Mentions("__launch_bounds__(1024)", "spills " + std::to_string(spilled) + " bytes"));
}

TEST_F(CudaMistake, BlockAboveTheLaunchBound) {
  const std::string source = "__global__ void __launch_bounds__(128) k(float* x) { x[threadIdx.x] = 1; }";
  EXPECT_THAT(findings(source, "--target t4 --block 129"), ElementsAre("resource_overflow threads"));
  EXPECT_THAT(findings(source, "--target t4 --block 128"), IsEmpty());
}

TEST_F(CudaMistake, TooManyThreads) {
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 32,33"), ElementsAre("resource_overflow threads"));
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 32x32"), IsEmpty());
}

TEST_F(CudaMistake, BlockTooDeep) {
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 1,1,65"), ElementsAre("resource_overflow block_dim"));
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 1,1,64"), IsEmpty());
}

TEST_F(CudaMistake, GridTooTall) {
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 1 --grid 1,65536"),
              ElementsAre("resource_overflow grid_dim"));
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 1 --grid 65536,65535"), IsEmpty());
}

TEST_F(CudaMistake, StaticSharedMemoryThatWouldFitIfDynamic) {
  const Json finding = result(kTile, "--target a100 --block 32 -D BYTES=49153").at("findings").at(0);
  EXPECT_EQ(finding.at("used"), 49153);
  EXPECT_EQ(finding.at("subject"), "tile");
  EXPECT_EQ(finding.at("line"), 2);
  EXPECT_THAT(text_at(finding, "fix"), Mentions("make it dynamic", "166912"));
  EXPECT_THAT(findings(kTile, "--target a100 --block 32 -DBYTES=49152"), IsEmpty());
}

TEST_F(CudaMistake, StaticAndDynamicSharedMemoryAddUp) {
  EXPECT_THAT(findings(kTile, "--target h100 --block 32 -DBYTES=1024 --shared 231425"),
              ElementsAre("resource_overflow shared_memory"));
  const Json fitting = result(kTile, "--target h100 --block 32 -DBYTES=1024 --shared 231424");
  EXPECT_EQ(fitting.at("verdict"), "valid");
  EXPECT_THAT(text_at(fitting.at("warnings").at(0), "fix"), Mentions("cudaFuncSetAttribute", "231424"));
}

TEST_F(CudaMistake, StackTooLarge) {
  const std::string source = R"(__global__ void k(int* x) {
  volatile char local[BYTES];
  local[x[0]] = 1;
  x[threadIdx.x] = local[x[1]];
})";
  EXPECT_THAT(findings(source, "--target t4 --block 32 -DBYTES=600000"),
              ElementsAre("resource_overflow stack"));
  EXPECT_THAT(findings(source, "--target t4 --block 32 -DBYTES=500000"),
              ElementsAre("resource_overflow device_memory"));
  EXPECT_THAT(findings(source, "--target t4 --block 32 -DBYTES=60000"), IsEmpty());
}

TEST_F(CudaMistake, TooMuchConstantMemory) {
  const std::string source =
      "__constant__ char table[BYTES];\n__global__ void k(char* x) { x[threadIdx.x] = table[x[0]]; }";
  EXPECT_THAT(findings(source, "--target t4 --block 32 -DBYTES=65537"),
              ElementsAre("resource_overflow constant_memory table:1"));
  EXPECT_THAT(findings(source, "--target t4 --block 32 -DBYTES=65536"), IsEmpty());
}

TEST_F(CudaMistake, ParametersTooLarge) {
  const std::string source =
      "struct Big { char data[BYTES]; };\n__global__ void k(char* x, Big big) { x[threadIdx.x] = "
      "big.data[5]; }";
  EXPECT_THAT(findings(source, "--target jetson-nano --block 32 -DBYTES=4089"),
              ElementsAre("resource_overflow parameters"));
  EXPECT_THAT(findings(source, "--target jetson-nano --block 32 -DBYTES=4088"), IsEmpty());
  EXPECT_THAT(findings(source, "--target h100 --block 32 -DBYTES=32757"),
              ElementsAre("resource_overflow parameters"));
  EXPECT_THAT(findings(source, "--target h100 --block 32 -DBYTES=32756"), IsEmpty());
}

TEST_F(CudaMistake, ClusterTooLargeOrNotDividingTheGrid) {
  const std::string source = "__global__ void __cluster_dims__(SIZE) k(float* x) { x[blockIdx.x] = 1; }";
  EXPECT_THAT(findings(source, "--target h100 --block 1 --grid 68 -DSIZE=17"),
              ElementsAre("resource_overflow cluster"));
  EXPECT_THAT(json_text(result(source, "--target h100 --block 1 --grid 72 -DSIZE=9").at("warnings")),
              Mentions("NonPortableClusterSizeAllowed"));
  EXPECT_THAT(findings(source, "--target h100 --block 1 --grid 73 -DSIZE=8"),
              ElementsAre("resource_overflow cluster"));
  EXPECT_THAT(findings(source, "--target a100 --block 1 --grid 72 -DSIZE=8"), ElementsAre("unsupported"));
  EXPECT_THAT(findings(source, "--target h100 --block 1 --grid 72 -DSIZE=8"), IsEmpty());
}

TEST_F(CudaMistake, CallOfAHostFunction) {
  const std::string rest =
      " float gain() { return 2; }\n__global__ void k(float* x) {\n  x[threadIdx.x] = gain();\n}";
  EXPECT_THAT(findings(rest, "--target t4 --block 32"), ElementsAre("host_side_access gain:3"));
  EXPECT_THAT(findings("__device__" + rest, "--target t4 --block 32"), IsEmpty());
}

TEST_F(CudaMistake, ReadOfAHostVariable) {
  const std::string rest = " float gain = 2;\n__global__ void k(float* x) {\n  x[threadIdx.x] = gain;\n}";
  EXPECT_THAT(findings(rest, "--target jetson-nano --block 32"), ElementsAre("host_side_access gain:3"));
  EXPECT_THAT(findings("constexpr" + rest, "--target jetson-nano --block 32"), IsEmpty());
}

TEST_F(CudaMistake, HostCallThatOnlyOneKernelReaches) {
  const std::string source = R"(float on_host();
template <class T> __host__ __device__ T either() { return on_host(); }
__global__ void bad(float* x) { x[threadIdx.x] = either<float>(); }
__global__ void good(float* x) { x[threadIdx.x] = 1; })";
  EXPECT_THAT(findings(source, "--target t4 --block 32 --kernel bad"),
              ElementsAre("host_side_access on_host:2"));
  EXPECT_THAT(findings(source, "--target t4 --block 32 --kernel good"), IsEmpty());
}

TEST_F(CudaMistake, BlockIndexNeverRead) {
  EXPECT_THAT(findings(kPlain, "--target t4 --block 32 --grid 8"), ElementsAre("missing_bind blockIdx.x:2"));
  EXPECT_THAT(findings(kPlain, "--target t4 --block 32 --grid 1"), IsEmpty());
}

TEST_F(CudaMistake, ThreadIndexNeverRead) {
  EXPECT_THAT(findings(kPlain, "--target t4 --block 32,4"), ElementsAre("missing_bind threadIdx.y:2"));
  const std::string through_a_call = R"(__device__ __noinline__ int row() { return threadIdx.y; }
__global__ void k(float* x) { x[row() * 32 + threadIdx.x] = 1; })";
  EXPECT_THAT(findings(through_a_call, "--target t4 --block 32,4"), IsEmpty());
}

TEST_F(CudaMistake, WorkHandedOutByAtomicsOrLanesOnlyWarns) {
  for (
      const char* source :
      {"__global__ void k(int* next, float* x) { x[atomicAdd(next, 1)] = 1; }",
       R"(__global__ void k(float* x) { int lane; asm("mov.u32 %0, %%laneid;" : "=r"(lane)); x[lane] = 1; })"}) {
    const Json verification = result(source, "--target t4 --block 32");
    EXPECT_EQ(verification.at("verdict"), "valid");
    EXPECT_EQ(verification.at("warnings").at(0).at("verdict"), "missing_bind");
  }
}

TEST_F(CudaMistake, InstructionThatTheBoardLacks) {
  const std::string copy =
      "__global__ void k(float* x) {\n  asm volatile(\"cp.async.commit_group;\");\n  x[threadIdx.x] = 1;\n}";
  EXPECT_THAT(findings(copy, "--target t4 --block 32"), ElementsAre("unsupported"));
  EXPECT_THAT(findings(copy, "--target a100 --block 32"), IsEmpty());
}

TEST_F(CudaMistake, IntrinsicThatTheBoardLacksIsToldFromATypo) {
  const std::string source = "__global__ void k(int* x) { x[threadIdx.x] = NAME(x[0], x[1], 0); }";
  EXPECT_THAT(findings(source, "--target jetson-nano --block 32 -DNAME=__dp4a"), ElementsAre("unsupported"));
  EXPECT_THAT(findings(source, "--target jetson-nano --block 32 -DNAME=__dp5a"),
              ElementsAre("compile_error"));
  EXPECT_THAT(findings(source, "--target jetson-tx2 --block 32 -DNAME=__dp4a"), IsEmpty());
}

TEST_F(CudaMistake, TypeThatTheBoardLacks) {
  const std::string source = R"(#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k() { fragment<matrix_a, 16, 16, 16, __nv_bfloat16, row_major> a; })";
  EXPECT_EQ(result(source, "--target t4 --block 32").at("verdict"), "unsupported");
}

TEST_F(CudaMistake, BodyThatIsCompiledOutForTheBoard) {
  const std::string source =
      "__global__ void k(float* x) {\n#if __CUDA_ARCH__ >= SINCE\n x[threadIdx.x] = 1;\n#else\n "
      "ELSE;\n#endif\n}";
  EXPECT_THAT(findings(source, "--target t4 --block 32 -DSINCE=800 -DELSE=__trap()"),
              ElementsAre("unsupported"));
  EXPECT_THAT(findings(source, "--target a100 --block 32 -DSINCE=800 -DELSE=__trap()"), IsEmpty());
  EXPECT_THAT(json_text(result(source, "--target t4 --block 32 -DSINCE=800 -DELSE=").at("warnings")),
              Mentions("does nothing"));
  // A kernel that traps on every board is meant to.
  EXPECT_THAT(findings(source, "--target t4 --block 1 -DSINCE=9999 -DELSE=__trap()"), IsEmpty());
}

TEST_F(CudaMistake, StackWithoutABound) {
  const std::string source = R"(__device__ int odd(int n);
__device__ __noinline__ int even(int n) { return n < 2 ? n : NEXT + 3 * NEXT * NEXT; }
__device__ __noinline__ int odd(int n) { return even(n - 1) ^ even(n - 2); }
__global__ void k(int* x) { x[threadIdx.x] = odd(x[0]); })";
  EXPECT_THAT(json_text(result(source, "--target t4 --block 32 -DNEXT=odd(n/2)").at("warnings")),
              Mentions("calls itself", "cudaLimitStackSize"));
  EXPECT_THAT(result(source, "--target t4 --block 32 -DNEXT=n").at("warnings").as_array(), IsEmpty());
}

TEST_F(CudaMistake, CooperativeGridThatIsNotResidentAtOnce) {
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 512 --grid 81 --cooperative"),
              ElementsAre("resource_overflow grid_dim"));
  EXPECT_THAT(findings(kEveryAxis, "--target t4 --block 512 --grid 80 --cooperative"), IsEmpty());
  EXPECT_THAT(findings(kEveryAxis, "--target jetson-nano --block 32 --grid 1 --cooperative"),
              ElementsAre("unsupported"));
}

TEST_F(CudaMistake, DynamicSharedMemoryOfUnknownSizeIsListed) {
  const std::string source =
      "__global__ void k(float* x) { extern __shared__ float s[]; x[threadIdx.x] = s[threadIdx.x]; }";
  EXPECT_THAT(json_text(result(source, "--target t4 --block 32 --grid 1").at("unchecked")),
              Mentions("dynamic shared memory"));
  EXPECT_THAT(result(source, "--target t4 --block 32 --grid 1 --shared 128").at("unchecked").as_array(),
              IsEmpty());
}

TEST_F(CudaMistake, EveryFindingIsReported) {
  EXPECT_THAT(findings(hungry_kernel(""), "--target t4 --block 1024 --grid 1,70000 --shared 70000"),
              ElementsAre("resource_overflow grid_dim", "resource_overflow registers",
                          "resource_overflow shared_memory", testing::StartsWith("missing_bind blockIdx.y")));
}

}  // namespace
}  // namespace kernfit::test
