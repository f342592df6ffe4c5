#pragma once

// A batched GEMM as plain data, and the schedule families that compute one.

#include <variant>

#include "kernels/gemm/window.h"
#include "kernels/ir/family.h"
#include "kernels/ops/sum_math.h"

namespace kernfit::gemm {

/// A is a batch of matrices with these strides, in elements.
struct StridedLoader {
  std::int64_t batch_stride = 0;
  std::int64_t m_stride = 0;
  std::int64_t k_stride = 1;
};

/// A is the unfolded input [images, h, w, channels] of a convolution. The batch is its groups, M its outputs
/// [images, p, q], and K is [r, s, group_channels].
struct Im2colLoader : Window {
  std::int64_t images = 1;
  std::int64_t channels = 1;
  std::int64_t group_channels = 1;
  std::int64_t p = 1;
  std::int64_t q = 1;
  /// The elements from one pixel to the next.
  std::int64_t pitch = 1;
};

/// A row of A is a pixel of the image "input", and then one of the image "second".
struct ConcatLoader {
  struct Part {
    std::int64_t c = 1;
    std::int64_t h = 1;
    std::int64_t w = 1;
    /// One pixel in `stride` is taken, or each `upsample` times, down and across.
    std::int64_t stride = 1;
    std::int64_t upsample = 1;
    /// The elements from one pixel to the next.
    std::int64_t pitch = 0;

    [[nodiscard]] std::int64_t resampled(std::int64_t side) const {
      return (side * upsample - 1) / stride + 1;
    }
    [[nodiscard]] std::vector<Routine::Constant> constants() const;
  };

  std::int64_t images = 1;
  std::array<Part, 2> parts;
};

/// The buffer "input".
struct OperandA {
  DType dtype = DType::F32;
  std::variant<StridedLoader, Im2colLoader, ConcatLoader> loader;
  /// The most elements that are adjacent, and aligned.
  std::int64_t vector = 1;
  /// Where a fused layer computes A on its way into shared memory: that layer's loads for each vector.
  std::int64_t producer_loads = 0;
  /// If not 0, each row counts as divided by the root of its variance plus this.
  float row_norm = 0;
};

/// The buffer "weight".
struct OperandB {
  /// Packed ahead of time as the tiles that shared memory holds, or gathered from where the layout says.
  enum class Loader { Packed, Gathered };

  DType dtype = DType::F32;
  Loader loader = Loader::Packed;
  std::int64_t vector = 1;
  /// Whether a matrix is stored as [K, N] rather than [N, K].
  bool n_major = false;

  [[nodiscard]] bool packed() const { return loader == Loader::Packed; }
};

/// The buffer "output", with the "bias" and the "residual" that its epilogue reads.
struct Output {
  DType dtype = DType::F32;
  Epilogue epilogue;
  std::int64_t vector = 1;
  /// A type as in kernels/gemm/layouts.cuh, the constants that it reads, and its header if that is another.
  std::string_view layout = "Matrices";
  std::vector<Routine::Constant> layout_constants;
  std::string_view layout_header;
  /// The elements from one row to the next.
  std::int64_t pitch = 1;
  std::int64_t residual_pitch = 1;
  /// Where the output stays in shared memory as the A of a second GEMM: that one's N.
  std::int64_t next_n = 0;
  /// Where it differs from `dtype`.
  std::optional<DType> residual;
  /// Where "scales" takes the place of "bias": the channels of that. Otherwise 0.
  std::int64_t scaled_channels = 0;

  /// Dense rows of `channels`, which are those of one or more matrices of `columns`.
  static Output of(const SumMath& math, std::int64_t columns, std::int64_t channels);

  [[nodiscard]] DType residual_type() const { return residual.value_or(dtype); }
  [[nodiscard]] bool has_residual() const { return epilogue.has_residual(); }
};

/// The loops of an operator that make up one axis of the GEMM, outermost first.
struct Axis {
  std::vector<std::string_view> loops;
  /// Of the one loop, or of their fusion.
  std::string name;

  static Axis of(std::string_view loop) { return {{loop}, std::string(loop)}; }
  /// The name of one of its levels of tiling, such as "m_tile" for "tile". An empty level is the whole axis.
  std::string operator[](std::string_view level) const {
    return level.empty() ? name : name + "_" + std::string(level);
  }
  [[nodiscard]] step::Split split(std::string_view level, std::int64_t factor, std::string_view outer,
                                  std::string_view inner) const {
    return {(*this)[level], factor, (*this)[outer], (*this)[inner]};
  }
  /// Adds the step that makes one loop of it, if it has several.
  void fuse(Schedule& schedule) const;
};

/// output[batch, m, n] = epilogue(A[batch, m, k] B[batch, k, n]).
struct Gemm {
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  OperandA a;
  OperandB b;
  /// The narrowest type that a kernel may accumulate in.
  DType accumulator = DType::F32;
  Output output;
  struct {
    Axis batch, m, n, k;
  } axes;

  /// Null for any other loader.
  [[nodiscard]] const Im2colLoader* im2col() const { return std::get_if<Im2colLoader>(&a.loader); }
  [[nodiscard]] const ConcatLoader* concat() const { return std::get_if<ConcatLoader>(&a.loader); }
  /// K is this many filter taps, each a run of channels. A matrix has one.
  [[nodiscard]] std::int64_t taps() const { return im2col() != nullptr ? im2col()->r * im2col()->s : 1; }
  [[nodiscard]] std::int64_t channels() const { return k / taps(); }
  /// All tensors, each once.
  [[nodiscard]] double footprint_bytes() const;
  /// A routine with the five buffers, the sizes, the types, A's geometry and the epilogue, for tiles of
  /// `tile_n`.
  [[nodiscard]] Routine routine(std::int64_t tile_n, bool vectorized_output) const;
};

/// Where the CTAs of a split-K tile add up their partial results.
enum class SplitK { InGlobalMemory, InCluster };

Family mma_family(const Gemm& gemm, SplitK split_k = SplitK::InGlobalMemory);
Family simt_family(const Gemm& gemm, SplitK split_k = SplitK::InGlobalMemory);
Family wgmma_family(const Gemm& gemm);
Family volta_family(const Gemm& gemm);
Family half2_family(const Gemm& gemm);
Family dp4a_family(const Gemm& gemm);
std::vector<Family> all_families(const Gemm& gemm);

/// The blocks whose room these take. A cluster lies within one GPC, and those larger than 2 leave some SMs of
/// each GPC unused.
constexpr std::int64_t blocks_in_clusters(std::int64_t blocks, std::int64_t cluster) {
  return cluster > 2 ? blocks * 11 / 10 : blocks;
}

}  // namespace kernfit::gemm
