// Back-to-back GEMMs on mma.sync: kernels/ops/chain/second_gemm.cuh.

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/matmul/matmul.h"

namespace kernfit::chain {
namespace {

/// A block holds whole rows of the first result, and all of the second weights.
constexpr std::int64_t kWidestFirstResult = 256;
constexpr std::int64_t kMostSecondWeights = 65536;

std::optional<gemm::Gemm> gemm_in(const Operation& layer, bool must_be_pointwise) {
  if (const Conv2d* conv = layer.shape<Conv2d>(); conv != nullptr && conv->groups == 1) {
    if (!must_be_pointwise || conv->is_pointwise()) return conv2d::gemm_of(*conv);
  }
  const Matmul* matmul = layer.shape<Matmul>();
  if (matmul == nullptr || matmul->b > 1 || !matmul->packed || matmul->trans_a || matmul->row_norm > 0)
    return std::nullopt;
  return gemm_of(*matmul);
}

/// A warp's tile of the second GEMM: the largest that leaves no warp without one.
std::pair<std::int64_t, std::int64_t> second_part(std::int64_t rows, std::int64_t columns,
                                                  std::int64_t warps) {
  for (const auto& [m, n] : {std::pair{32, 64}, {32, 32}, {16, 64}, {16, 32}}) {
    if (rows % m == 0 && columns % n == 0 && rows / m * (columns / n) >= warps) return {m, n};
  }
  return {16, 16};
}

Routine add_second(const gemm::Gemm& second, Routine routine) {
  const std::int64_t rows = routine.constant("kTileM");
  const std::int64_t depth = routine.constant("kTileN");
  const std::int64_t half = 16 / size_of(second.a.dtype);
  require(depth >= second.k && depth % (2 * half) == 0 && routine.constant("kSplits") == 1,
          "a block must take all of the first layer's columns, in multiples of 32 bytes, and all of its K");
  const auto [part_m, part_n] = second_part(rows, second.n, routine.constant("kThreads") / 32);
  const std::int64_t run = gemm::mma_run(second.output.dtype, part_n);
  Routine own = second.routine(part_n, true);
  gemm::use_warp_mma(second.a.dtype, second.accumulator, part_m, part_n, own);
  own.add({{"kPartM", part_m}, {"kPartN", part_n}, {"kRun", run}, {"kTransposeB", 0}});
  routine.plug_in_header = "kernels/ops/chain/second_gemm.cuh";
  routine.members +=
      nested_parameters("Second", own) + "  template <class P>\n  using Consumer = kf::SecondGemm<P>;\n";
  routine.buffers.insert(routine.buffers.end(),
                         {"packed_weight_1", of_second_layer(own.buffers[2]), own.buffers[3]});

  const std::int64_t n = second.b.n_major ? 1 : 0;
  const std::int64_t k = 1 - n;
  Packing packing{"weight_1",
                  {second.n, second.k},
                  {{n, part_n, ceil_div(second.n, part_n)}, {k, 2 * half, depth / half / 2}}};
  if (second.b.n_major) std::swap(packing.view[0], packing.view[1]);
  std::ranges::copy(gemm::b_fragment_dims(n, part_n, run, {k, half, 2}), std::back_inserter(packing.dims));
  packing.dims.push_back({k, 1, half});
  routine.workspaces.push_back(packed_buffer("packed_weight_1", second.b.dtype, std::move(packing)));
  routine.shared.push_back({"weight_1", routine.workspaces.back().bytes(), "kSecondWeights"});
  routine.shared.push_back(
      {"the first layer's result", rows * (size_of(second.a.dtype) * depth + 16), "kFirstResult"});
  return routine;
}

}  // namespace

Kernels second_gemm_kernels(Layers layers) {
  if (layers.size() != 2) return {};
  std::optional<gemm::Gemm> first = gemm_in(*layers[0], false);
  const std::optional<gemm::Gemm> second = gemm_in(*layers[1], true);
  if (!first || !second || std::max(size_of(first->a.dtype), size_of(second->a.dtype)) > 2 ||
      !is_plain(first->output.epilogue) || first->n > kWidestFirstResult ||
      first->n * second->n > kMostSecondWeights)
    return {};
  first->output.next_n = second->n;
  Family family = gemm::mma_family(*first);
  family.fit = [next = *second, fit = std::move(family.fit)](const Stage& stage) {
    return add_second(next, fit(stage));
  };
  return {0, {std::move(family)}};
}

}  // namespace kernfit::chain
