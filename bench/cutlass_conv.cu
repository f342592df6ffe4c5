// CUTLASS's convolutions with bias and ReLU, for conv_vs_cutlass.py. With -DWITH_HALF2 they are its HFMA2
// kernels, and otherwise those on mma.sync, in int8 with -DWITH_INT8. The tiles are those of its profiler's
// library, and some narrower ones.

#include <cutlass/conv/kernel/default_conv2d_fprop.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>

// It relies on the headers above.
#include <cutlass/conv/device/implicit_gemm_convolution.h>

#include <functional>
#include <string>
#include <vector>

struct Problem {
  int n, h, w, c, k, r, s, stride, pad, split_k;
  float scale;
  void *input, *weight, *bias, *output, *workspace;
};

namespace {

#ifdef WITH_INT8
using Element = int8_t;
#else
using Element = cutlass::half_t;
#endif
using Nhwc = cutlass::layout::TensorNHWC;
using cutlass::conv::IteratorAlgorithm;
using cutlass::gemm::GemmShape;
using Launch = std::function<bool(cudaStream_t)>;

#ifdef WITH_HALF2
using Sum = Element;
using Real = Element;
using Unit = cutlass::arch::OpClassSimt;
using Arch = cutlass::arch::Sm60;
using Instruction = GemmShape<1, 1, 1>;
constexpr int kVector = 1;
#else
using Sum = std::conditional_t<sizeof(Element) == 1, int32_t, float>;
using Real = float;
using Unit = cutlass::arch::OpClassTensorOp;
using Arch = cutlass::arch::Sm80;
using Instruction = GemmShape<16, 8, 32 / sizeof(Element)>;
constexpr int kVector = 16 / sizeof(Element);
#endif

// Split-K turns CUTLASS's ReLU off with a threshold of NaN, which its maximum passes on. This takes
// -infinity.
template <int Count>
struct BiasRelu : cutlass::epilogue::thread::LinearCombinationRelu<Element, Count, Sum, Real> {
  using Base = cutlass::epilogue::thread::LinearCombinationRelu<Element, Count, Sum, Real>;
  Real scale;

  __device__ BiasRelu(const typename Base::Params& params) : Base(params), scale(params.alpha) {}
  __device__ void set_k_partition(int part, int parts) {
    if (part + 1 < parts) Base::operator=(Base({scale, Real(1), Real(-INFINITY)}));
  }
};

struct Kernel {
  std::string name;
  // Gives nothing for a problem that the kernel cannot take.
  Launch (*prepare)(const Problem&);
};

template <class Conv>
Launch prepare(const Problem& p) {
  const cutlass::conv::Conv2dProblemSize size({p.n, p.h, p.w, p.c}, {p.k, p.r, p.s, p.c},
                                              {p.pad, p.pad, p.pad, p.pad}, {p.stride, p.stride}, {1, 1},
                                              cutlass::conv::Mode::kCrossCorrelation, p.split_k);
  const auto tensor = [](void* data, Nhwc layout) {
    return cutlass::TensorRef<Element, Nhwc>(static_cast<Element*>(data), layout);
  };
  const typename Conv::Arguments arguments(
      size, tensor(p.input, Nhwc::packed(size.activation_extent())),
      tensor(p.weight, Nhwc::packed(size.filter_extent())), tensor(p.bias, Nhwc(0, 0, 0)),
      tensor(p.output, Nhwc::packed(size.output_extent())), {Real(p.scale), Real(1)});
  Conv conv;
  if (Conv::can_implement(arguments) != cutlass::Status::kSuccess ||
      conv.initialize(arguments, p.workspace) != cutlass::Status::kSuccess)
    return nullptr;
  return [conv](cudaStream_t stream) mutable { return conv.run(stream) == cutlass::Status::kSuccess; };
}

// With `Channels`, it is CUTLASS's kernel for a stem of exactly so many. `Depth` counts pairs of bytes.
template <int M, int N, int Depth, int Stages, int WarpsM, int WarpsN, int Channels = 0>
Kernel kernel() {
  constexpr int K = 2 * Depth / sizeof(Element);
  constexpr int kAlignment = Channels > 0 ? Channels : kVector;
  using Conv =
      cutlass::conv::device::ImplicitGemmConvolution<typename cutlass::conv::kernel::DefaultConv2dFprop<
          Element, Nhwc, Element, Nhwc, Element, Nhwc, Sum, Unit, Arch, GemmShape<M, N, K>,
          GemmShape<M / WarpsM, N / WarpsN, K>, Instruction, BiasRelu<(N < 128 && kVector > 8 ? 8 : kVector)>,
          cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<4>, Stages,
          std::conditional_t<sizeof(Element) == 1, cutlass::arch::OpMultiplyAddSaturate,
                             cutlass::arch::OpMultiplyAdd>,
          (Channels > 0 ? IteratorAlgorithm::kFixedChannels : IteratorAlgorithm::kOptimized),
          cutlass::conv::StrideSupport::kStrided, kAlignment, kAlignment>::Kernel>;
  return {
      std::to_string(M) + "x" + std::to_string(N) + "x" + std::to_string(K) + "_" + std::to_string(Stages),
      prepare<Conv>};
}

const std::vector<Kernel> kKernels = {
#ifdef WITH_HALF2
    kernel<256, 128, 8, 2, 4, 2>(), kernel<128, 256, 8, 2, 4, 2>(), kernel<128, 128, 8, 2, 4, 2>(),
    kernel<128, 64, 8, 2, 2, 2>(),  kernel<64, 128, 8, 2, 2, 2>(),  kernel<64, 64, 8, 2, 2, 1>(),
    kernel<128, 32, 8, 2, 2, 1>(),  kernel<32, 128, 8, 2, 1, 2>(),  kernel<128, 128, 8, 2, 2, 2>(),
    kernel<64, 32, 8, 2, 2, 1>(),
#else
    kernel<256, 128, 32, 3, 4, 2>(),   kernel<128, 256, 32, 3, 2, 4>(), kernel<256, 64, 32, 4, 4, 1>(),
    kernel<64, 256, 32, 4, 1, 4>(),    kernel<128, 128, 32, 3, 2, 2>(), kernel<128, 128, 32, 5, 2, 2>(),
    kernel<128, 64, 32, 6, 2, 2>(),    kernel<64, 128, 32, 6, 2, 2>(),  kernel<64, 64, 32, 10, 2, 2>(),
    kernel<128, 128, 64, 3, 2, 2>(),   kernel<128, 64, 64, 3, 2, 2>(),  kernel<64, 128, 64, 3, 2, 2>(),
    kernel<64, 64, 64, 5, 2, 2>(),     kernel<64, 64, 32, 3, 2, 2>(),
#ifndef WITH_INT8
    kernel<128, 32, 32, 3, 4, 1>(),    kernel<64, 32, 32, 3, 2, 1>(),   kernel<128, 64, 32, 3, 2, 2, 4>(),
    kernel<128, 32, 32, 3, 4, 1, 4>(),
#endif
#endif
};

Launch prepared;

}  // namespace

extern "C" {

// Null past the last.
const char* kernel_name(unsigned number) {
  return number < kKernels.size() ? kKernels[number].name.c_str() : nullptr;
}

int prepare_kernel(unsigned number, const Problem* problem) {
  prepared = kKernels.at(number).prepare(*problem);
  return prepared != nullptr;
}

int launch_prepared(cudaStream_t stream) { return prepared(stream); }
}
