#include "tests/support/verify_fixture.h"

namespace kernfit::test {
namespace {

using Binds = Verify;

constexpr const char* kIndex = "#define I (blockIdx.x * blockDim.x + threadIdx.x)\n";

TEST_F(Binds, DifferentValuesAtOneAddressLackABindThoughTheIndexIsRead) {
  expect_marked_lines(kIndex + std::string(R"(
__global__ void copy(float* y, const float* x) { y[threadIdx.x] = x[I]; }  // missing_bind
__global__ void sum(float* y, const float* x) { y[blockIdx.x] += x[I]; }  // missing_bind
__global__ void index(int* y) { y[blockIdx.x] = I; }  // missing_bind
__global__ void leader(float* y, const float* x) { if (threadIdx.x == 0) y[0] = x[blockIdx.x]; }  // missing_bind
__global__ void block_sum(float* y, const float* x) {
  __shared__ float s[64];
  s[threadIdx.x] = x[I];
  __syncthreads();
  if (threadIdx.x == 0) *y = s[0] + s[63];  // missing_bind
}
__global__ void bounded(float* x, int n) { if (I < n) x[threadIdx.x] += 1; }  // warning missing_bind
__global__ void optional(float* y, int single) { if (single == 7) y[threadIdx.x] = blockIdx.x; }  // warning missing_bind
)"),
                      "--target t4 --block 64 --grid 8");
}

TEST_F(Binds, ReductionsGuardsAndEqualValuesAreHarmless) {
  expect_marked_lines(kIndex + std::string(R"(
__global__ void shuffled(float* y, const float* x) {
  float v = x[I];
  for (int step = 16; step > 0; step /= 2) v += __shfl_xor_sync(~0U, v, step);
  y[blockIdx.x] = v;
}
__global__ void through_shared(float* y, const float* x) {
  __shared__ float s[32];
  s[threadIdx.x] = x[I];
  __syncthreads();
  y[blockIdx.x] = s[0] + s[31];
}
__global__ void atomic(float* y, const float* x) { atomicAdd(y, x[I]); }
__global__ void queue(int* next, float* y, const float* x) { y[atomicAdd(next, 1)] = x[I]; }
__global__ void first(float* y, const float* x) { if (I != 0) return; *y += x[I]; }
__global__ void last(float* y, const float* x, int n) { if (I == n - 1) *y = x[I]; }
__global__ void arg_max(int* where, const float* x, float most) { if (x[I] >= most) *where = I; }
__global__ void any(int* found, const float* x) { if (x[I] > 0) *found = 1; }
__global__ void scatter(float* y, const int* to, const float* x) { y[to[I]] = x[I]; }
__global__ void row(int* y) { y[blockIdx.x] = I / blockDim.x; }
__global__ void chosen(float* a, float* b) { float* y = a; if (I > 7) { y = b; __nanosleep(1); } y[0] = I; }
__global__ void last_block(unsigned* done, float* y, const float* x) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) is_last = atomicAdd(done, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last) y[threadIdx.x] += x[I];
}
)"),
                      "--target t4 --block 32 --grid 8");
}

TEST_F(Binds, AnUnreadAxisOnlyWarnsWhereTheSameValuesAreStoredAgain) {
  expect_marked_lines(kIndex + std::string(R"(
__global__ void reset(int* flag) { *flag = 0; }  // warning missing_bind
__global__ void again(float* y, const float* x) { y[I] = x[I]; }  // warning missing_bind
__global__ void twice(float* y, const float* x) { y[I] += x[I]; }  // missing_bind
)"),
                      "--target t4 --block 64 --grid 8,2");
}

TEST_F(Binds, AComputedSizeOnAnUnreadFirstAxisIsAWarning) {
  expect_marked_lines(R"(
__global__ void rows(float* y) { y[blockIdx.y * 64 + threadIdx.x] = 1; }  // warning missing_bind
__global__ void columns(float* y) { y[blockIdx.x * 64 + threadIdx.x] = 1; }
void launch(float* y, int m, int n) { rows<<<dim3(m, n), 64>>>(y); columns<<<dim3(m, n), 64>>>(y); }
)",
                      "--target t4");
}

TEST_F(Binds, ALaunchIsFoundWhereATemplatesArgumentIsAStaticFunction) {
  expect_marked_lines(R"(
static __device__ float twice(float x) { return x * 2; }
static __device__ float thrice(float x) { return x * 3; }
template <float (*F)(float)> static __global__ void apply(float* y) { y[threadIdx.x] = F(y[threadIdx.x]); }  // missing_bind
void launch(float* y) { apply<twice><<<1, 64>>>(y); apply<thrice><<<8, 64>>>(y); }
)",
                      "--target t4");
}

}  // namespace
}  // namespace kernfit::test
