// Host code with many small cases in one source, since each compile takes seconds. A line that ends in a
// comment must get the remark that the comment names, and no other line may get any.

#include "tests/support/verify_fixture.h"

namespace kernfit::test {
namespace {

using HostCode = Verify;

constexpr const char* kScale = R"(#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>
__global__ void scale(float* x) { x[threadIdx.x] *= 2; }
struct Image { int size; float* pixels; float* unused; };
__device__ float& pixel(const Image& image) { return image.pixels[threadIdx.x]; }
__global__ void dim(Image image) { pixel(image) *= 2; }
__global__ void dim_through(const Image* image) { pixel(*image) *= 2; }
template <class F> __global__ void each(F f) { f(threadIdx.x); }
float* on_device() { float* p; cudaMalloc(&p, 128); return p; }
)";

TEST_F(HostCode, PageableMemoryThatAKernelDereferences) {
  expect_marked_lines(kScale + std::string(R"(
float* on_host() { return static_cast<float*>(malloc(128)); }
void fill(float*& p) { p = new float[32]; }
void launch(float* p) { scale<<<1, 32>>>(p); }  // host_side_access
struct Buffer { float* p; explicit Buffer(int n) : p(new float[n]) {} float* get() const { return p; } };
float table[32];
__device__ float device_table[32];
void pin_elsewhere(float*);
void stack() { float a[32]; scale<<<1, 32>>>(a + 1); }  // host_side_access
__global__ void clear(float x[]) { x[threadIdx.x] = 0; }
void as_array() { float a[32]; clear<<<1, 32>>>(a); }  // host_side_access
void lasting() { static float a[32]; scale<<<1, 32>>>(a); }  // warning host_side_access
void helper() { scale<<<1, 32>>>(on_host()); }  // host_side_access
void reference() { float* p; fill(p); scale<<<1, 32>>>(p); }  // host_side_access
void caller() { launch(on_host()); }
void member() { Buffer b(32); scale<<<1, 32>>>(b.get()); }  // host_side_access
void vector() { std::vector<float> v(32); scale<<<1, 32>>>(&v[0]); }  // host_side_access
void array() { std::array<float, 32> a; scale<<<1, 32>>>(a.data()); }  // host_side_access
void smart() { auto p = std::make_unique<float[]>(32); scale<<<1, 32>>>(p.get()); }  // host_side_access
void listed() { std::vector<float*> v; v.push_back(on_host()); for (float* p : v) scale<<<1, 32>>>(p); }  // host_side_access
void in_struct() { dim<<<1, 32>>>(Image{32, on_host()}); }  // host_side_access
void swapped() { float *a = on_device(), *b = on_host(); std::swap(a, b); scale<<<1, 32>>>(a); }  // host_side_access
void symbol() { scale<<<1, 32>>>(device_table); }  // host_side_access
void captured() { float* p = on_host(); each<<<1, 32>>>([=] __device__(int i) { p[i] = 0; }); }  // host_side_access
void by_function() { float* p = on_host(); void* a[] = {&p}; cudaLaunchKernel((void*)scale, 1, 32, a, 0, 0); }  // host_side_access
void shallow_copy() {
  Image image{32, on_host()}, *copy;
  cudaMalloc(&copy, sizeof image);
  cudaMemcpy(copy, &image, sizeof image, cudaMemcpyHostToDevice);
  dim_through<<<1, 32>>>(copy);  // host_side_access
}
void escaped() { float* p = on_host(); pin_elsewhere(p); scale<<<1, 32>>>(p); }  // warning host_side_access
int main() { scale<<<1, 32>>>(table); }  // host_side_access
)"),
                      "--target t4 --nvcc-flags=--extended-lambda");
}

TEST_F(HostCode, DeviceMemoryThatTheHostDereferences) {
  expect_marked_lines(kScale + std::string(R"(
float first(const float* p) { return *p; }  // host_side_access
struct Owner { float* p; Owner() { cudaMalloc(&p, 128); } float& operator[](int i) { return p[i]; } };
void helper() { first(on_device()); }
void write() { float* p = on_device(); for (int i = 0; i < 32; ++i) p[i] = 0; }  // host_side_access
void member() { Owner o; o[1] = 2; }  // host_side_access
void arrow() { Image* image; cudaMalloc(&image, 64); cudaMalloc(&image->pixels, 128); image->size = 1; }  // host_side_access
void copied(float* out) { float* p; cudaMalloc(&p, 128); memcpy(out, p, 128); }  // host_side_access
void filled() { float* p; cudaMalloc(&p, 128); std::fill(p, p + 32, 0.F); }  // host_side_access
void rows() { float** d; cudaMalloc(&d, 64); for (int i = 0; i < 8; ++i) cudaMalloc(&d[i], 128); }  // host_side_access
void ranged() { float* p = on_device(); std::vector<float> v(p, p + 32); }  // host_side_access
void appended(std::vector<float>& v) { float* p = on_device(); v.insert(v.end(), p, p + 32); }  // host_side_access
__device__ int total;
__constant__ float taps[2] = {1, 2};
int result() { return total; }  // host_side_access
float tap() { return taps[1]; }  // warning host_side_access
void by_symbol(int n) { cudaMemcpyToSymbol(total, &n, sizeof total); cudaMemcpyFromSymbol(&n, taps, sizeof n); }
float *one_write, *two_writes;
void elsewhere();
void callback() { two_writes = new float; }
void kept() { cudaMalloc(&one_write, 4); elsewhere(); *one_write = 1; }  // host_side_access
void forgotten() { cudaMalloc(&two_writes, 4); elsewhere(); *two_writes = 1; }
float in_lambda() { float* p; cudaMalloc(&p, 128); return [&] { return p[3]; }(); }  // host_side_access
)"),
                      "--target t4");
}

TEST_F(HostCode, MemoryThatBothSidesReachAndWhatIsNotKnownAreLeftAlone) {
  const Json results = expect_marked_lines(kScale + std::string(R"(
__managed__ float shared_table[32];
__global__ void optional(float* x, float* bias, bool has_bias) { x[threadIdx.x] += has_bias ? bias[threadIdx.x] : 1; }
__global__ void set_pixels(Image* image, float* p) { image->pixels = p; }
struct Managed { void* operator new(size_t n) { void* p; cudaMallocManaged(&p, n); return p; } };
struct Tile : Managed { float x[32]; };
template <class T> struct Pinned { using value_type = T; T* allocate(size_t); void deallocate(T*, size_t); };
void managed() { float* p; cudaMallocManaged(&p, 128); p[0] = 1; scale<<<1, 32>>>(p); }
void pinned() { float* p; cudaMallocHost(&p, 128); p[0] = 1; scale<<<1, 32>>>(p); }
void registered() { std::vector<float> v(32); cudaHostRegister(v.data(), 128, 0); scale<<<1, 32>>>(v.data()); }
void variable() { shared_table[0] = 1; scale<<<1, 32>>>(shared_table); }
void own_new() { Tile* t = new Tile; scale<<<1, 32>>>(t->x); }
void own_allocator() { std::vector<float, Pinned<float>> v(32); scale<<<1, 32>>>(v.data()); }
void reassigned() { float* p = new float[32]; p[0] = 1; p = on_device(); scale<<<1, 32>>>(p); }
void either(bool gpu) { float* p = gpu ? on_device() : new float[32]; if (gpu) scale<<<1, 32>>>(p); else p[0] = 1; }
void never_read() { float h[32]; dim<<<1, 32>>>(Image{32, on_device(), h}); optional<<<1, 32>>>(on_device(), h, false); }
__global__ void bounded(float* x, int n) { int i = threadIdx.x; if (i < n) x[i] = 0; }
void no_elements() { float h[32]; bounded<<<1, 32>>>(h, 0); }
template <class K> void time_of(K kernel, float* p) { kernel(p); }
void not_launched() { time_of(scale, on_device()); }
void of_pointers() { std::vector<float*> v(2, on_device()); scale<<<1, 32>>>(v[1]); }
void addresses() { float* p = on_device(); float& r = p[4]; cudaMemset(&r, 0, sizeof(*p)); scale<<<1, 32>>>(&p[1]); }
void two_kinds() { float* p[2] = {new float[32], on_device()}; p[0][0] = 1; scale<<<1, 32>>>(p[1]); }
void deep_copy(bool by_kernel) {
  Image image{32, new float[32]}, *copy;
  float* pixels = on_device();
  cudaMalloc(&copy, sizeof image);
  cudaMemcpy(copy, &image, sizeof image, cudaMemcpyHostToDevice);
  if (by_kernel) set_pixels<<<1, 1>>>(copy, pixels);
  else cudaMemcpy(&copy->pixels, &pixels, sizeof pixels, cudaMemcpyHostToDevice);
  dim_through<<<1, 32>>>(copy);
}
void unknown(float* p) { scale<<<1, 32>>>(p); }
)"),
                                           "--target t4");
  EXPECT_THAT(json_text(results), Mentions("where the pointer 'x' comes from"));
}

TEST_F(HostCode, PageableMemoryWithoutACertainAccessIsUnchecked) {
  const Json results = expect_marked_lines(R"(
__global__ void either(float* a, float* b) { a[threadIdx.x] = *(threadIdx.x < 4 ? a + 32 : b); }
__global__ void in_ptx(float* a, float* b) { asm("ld.global.f32 %0, [%1];" : "=f"(a[threadIdx.x]) : "l"(b)); }
__global__ void by_arch(float* a, float* b) {
#if __CUDA_ARCH__ >= 700
  a[threadIdx.x] = *b;
#endif
}
void launch() {
  float *d, h[1];
  cudaMalloc(&d, 256);
  either<<<1, 32>>>(d, h); in_ptx<<<1, 32>>>(d, h); by_arch<<<1, 32>>>(d, h);
}
)",
                                           "--target t4");
  ASSERT_EQ(results.as_array().size(), 3U);
  for (const Json& result : results.as_array())
    EXPECT_THAT(json_text(result.at("unchecked")), Mentions("dereferences the pageable memory"));
}

TEST_F(HostCode, BothLinesAreNamedAndABoardThatSharesPageableMemoryTakesIt) {
  here.write("k.cu",
             "__global__ void k(float* x) {\n x[threadIdx.x] = 1; }\nint main() {\n float* p = new "
             "float[32];\n k<<<1, 32>>>(p); }");
  const Finished finished = run("k.cu", "--target t4,jetson-thor");
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.out,
              Mentions("k.cu:5: host_side_access on t4", "(from new, line 4)", "dereferences at line 2"));
  EXPECT_THAT(finished.out, testing::ContainsRegex("jetson-thor +valid"));
}

TEST_F(HostCode, LaunchesAreReadWhereTheirSizesAreConstants) {
  const Json results = expect_marked_lines(R"(#include <cooperative_groups.h>
#define LAUNCH(threads) k<<<1, threads>>>(x)
__global__ void k(float* x) { x[threadIdx.x + threadIdx.y + blockIdx.x + blockIdx.y] = 1; }
__global__ void relax(float* x) { cooperative_groups::this_grid().sync(); x[blockIdx.x * 1024 + threadIdx.x] = 1; }
template <int Side> void tiled(float* x) { dim3 block(Side, Side); k<<<1, block>>>(x); }  // resource_overflow threads
void with_threads(float* x, int threads) { k<<<1, threads>>>(x); }  // resource_overflow threads
void callers(float* x) { tiled<32>(x); tiled<33>(x); with_threads(x, 1024); with_threads(x, 1025); }
void in_macro(float* x) { LAUNCH(1 << 11); }  // resource_overflow threads
void member(float* x) { dim3 grid; grid.y = 65536; k<<<grid, 32>>>(x); }  // resource_overflow grid_dim
void rounded_down(float* x) { int n = 100; k<<<n / 256, 256>>>(x); }  // resource_overflow grid_dim
void clamped(float* x, int n) { int threads = 2048; if (n < threads) threads = n; k<<<1, threads>>>(x); }
void halved(float* x) { int threads = 4096; while (threads > 1024) threads /= 2; k<<<1, threads>>>(x); }
void chosen(float* x) { int threads = 2048; switch (2) { case 1: break; default: threads = 64; } k<<<1, threads>>>(x); }
void resident(void** a) { cudaLaunchCooperativeKernel((void*)relax, 40, 1024, a); }
void not_resident(void** a) { cudaLaunchCooperativeKernel((void*)relax, 41, 1024, a); }  // resource_overflow grid_dim
void plain(float* x) { relax<<<2, 1024>>>(x); }  // warning unsupported
)",
                                           "--target t4");
  EXPECT_THAT(json_text(results), Mentions("the block's size: it is no constant at the launch"));
}

TEST_F(HostCode, SharedMemoryBeyondTheDefaultNeedsItsOptIn) {
  expect_marked_lines(
      R"(template <int> __global__ void k(float* x) { extern __shared__ float s[]; x[threadIdx.x] = s[threadIdx.x]; }
constexpr auto kMore = cudaFuncAttributeMaxDynamicSharedMemorySize;
template <class K> void allow(K kernel, int bytes) { cudaFuncSetAttribute(kernel, kMore, bytes); }
bool is_large();
void missing(float* x) { k<0><<<1, 32, 49153>>>(x); }  // resource_overflow shared_memory
void needless(float* x) { k<0><<<1, 32, 49152>>>(x); }
void in_helper(float* x) { allow(k<1>, 65536); k<1><<<1, 32, 65536>>>(x); }
void too_little(float* x) { allow(k<2>, 50000); k<2><<<1, 32, 65536>>>(x); }  // resource_overflow shared_memory
void beyond(float* x) { allow(k<3>, 65537); k<3><<<1, 32, 65537>>>(x); }  // resource_overflow shared_memory
void if_large(float* x) { if (is_large()) k<3><<<1, 32, 65537>>>(x); }  // warning resource_overflow shared_memory
void asks(float* x) {
  cudaDeviceProp board;
  cudaGetDeviceProperties(&board, 0);
  if (board.sharedMemPerBlockOptin < 65537) return;
  k<3><<<1, 32, 65537>>>(x);
}
int main() { k<4><<<1, 32, 65536>>>(nullptr); allow(k<4>, 65536); }  // resource_overflow shared_memory
)",
      "--target t4");
}

TEST_F(HostCode, LargeClustersNeedTheirOptIn) {
  expect_marked_lines(
      R"(template <int> __global__ void __cluster_dims__(16, 1, 1) k(int* x) { x[blockIdx.x] = 1; }
__global__ void any(int* x) { x[blockIdx.x] = 1; }
void allowed(int* x) { cudaFuncSetAttribute(k<0>, cudaFuncAttributeNonPortableClusterSizeAllowed, 1); k<0><<<32, 1>>>(x); }
void missing(int* x) { k<1><<<32, 1>>>(x); }  // resource_overflow cluster
void at_launch(int* x) {
  cudaLaunchConfig_t config = {};
  cudaLaunchAttribute attributes[1];
  attributes[0].id = cudaLaunchAttributeClusterDimension;
  attributes[0].val.clusterDim = {4, 1, 1};
  config.gridDim = 6;
  config.blockDim = 1;
  config.attrs = attributes;
  config.numAttrs = 1;
  cudaLaunchKernelEx(&config, any, x);  // resource_overflow cluster
}
)",
      "--target h100");
}

TEST_F(HostCode, WithoutClangItSaysWhatWasNotChecked) {
  here.write("k.cu",
             "__global__ void k(float* x) { x[threadIdx.x] = 1; }\nint main() { k<<<1, 2048>>>(nullptr); }");
  here.set("KERNFIT_LIBCLANG", here.path("absent/libclang.so"));
  const Finished finished = run("k.cu", "--target t4");
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.out, Mentions("Not checked: the host code", "no libclang", "the block's size"));
}

}  // namespace
}  // namespace kernfit::test
