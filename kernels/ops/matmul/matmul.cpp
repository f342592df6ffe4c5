#include "kernels/ops/matmul/matmul.h"

#include <fmt/format.h>

#include "kernels/gemm/wgmma.h"
#include "kernels/ops/references.h"

namespace kernfit {
namespace {

/// A 1 by 1 convolution of one row of m pixels, with a group for each matrix of the batch.
std::vector<Family> families_of(const Matmul& matmul) {
  const auto& [b, m, n, k, trans_a, trans_b, packed, math] = matmul;
  const conv2d::Gemm gemm{.conv = {Window{.w = m}, 1, b * k, b * n, b, math},
                          .group_axis = {{"b"}, "b"},
                          .row_axis = {{"m"}, "m"},
                          .column_axis = {{"n"}, "n"},
                          .term_axis = {{"k"}, "k"},
                          .group_stride = m * k,
                          .pixel_stride = trans_a ? 1 : k,
                          .term_stride = trans_a ? m : 1,
                          .packed = packed,
                          .weights_by_term = !trans_b,
                          .input_vector = trans_a ? 1 : widest_vector(math.dtype, k),
                          .weight_vector = widest_vector(math.dtype, trans_b ? k : n),
                          .output_vector = widest_vector(math.dtype, n),
                          .layout = "Matrices",
                          .layout_constants = {{"kWeightsByTerm", flag(!trans_b)}}};
  return {conv2d::mma_family(gemm), conv2d::simt_family(gemm), conv2d::wgmma_family(gemm),
          conv2d::in_clusters(conv2d::mma_family, gemm, "mma_cluster"),
          conv2d::in_clusters(conv2d::simt_family, gemm, "simt_cluster")};
}

WorkloadNames names_of(const Matmul& matmul) {
  const auto& [b, m, n, k, trans_a, trans_b, packed, math] = matmul;
  Matmul core = matmul;
  // Packing hides how the weights were stored.
  core.trans_b = trans_b && !packed;
  return {"matmul", matmul.text(), text_without_epilogue(core),
          fmt::format("matmul {}{}x{}{} by {}x{}{}{} {}", b > 1 ? fmt::format("{} of ", b) : "", m, k,
                      trans_a ? " T" : "", k, n, trans_b ? " T" : "", packed ? "" : " dynamic", math.label()),
          2 * b * m * n * k};
}

std::vector<std::int64_t> matrices(std::int64_t batch, std::int64_t rows, std::int64_t columns,
                                   bool transposed) {
  return {batch, transposed ? columns : rows, transposed ? rows : columns};
}

class MatmulOperation final : public FamilyOperation {
 public:
  explicit MatmulOperation(const Matmul& matmul)
      : FamilyOperation(names_of(matmul), {matmul.math.dtype, matmul.math.accumulate_f16},
                        families_of(matmul)),
        matmul_(matmul),
        sums_{matmul.math,
              matrices(matmul.b, matmul.m, matmul.k, matmul.trans_a),
              matrices(matmul.b, matmul.k, matmul.n, matmul.trans_b),
              {matmul.b, matmul.m, matmul.n},
              matmul.k} {}

  [[nodiscard]] Program program() const override {
    return loop_nest(sums_.buffers(), {{"b", matmul_.b}, {"m", matmul_.m}, {"n", matmul_.n}},
                     {{"k", matmul_.k}});
  }

  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override {
    return sums_.check(kind, seed);
  }

  [[nodiscard]] Reference reference() const override {
    return sums_.reference("kernels/ops/matmul/matmul_reference.cuh", "matmul_sum",
                           {{"m", matmul_.m},
                            {"n", matmul_.n},
                            {"k", matmul_.k},
                            {"trans_a", flag(matmul_.trans_a)},
                            {"trans_b", flag(matmul_.trans_b)}});
  }

  [[nodiscard]] double expected(const Check& check, std::int64_t index) const override {
    const auto& [b, m, n, k, trans_a, trans_b, packed, math] = matmul_;
    const Fill& input = check.fills.at("input");
    const Fill& weight = check.fills.at("weight");
    const std::int64_t batch = index / n / m;
    const std::int64_t row = index / n % m;
    const std::int64_t column = index % n;
    double sum = 0;
    for (std::int64_t term = 0; term < k; ++term) {
      sum += double{input.at(batch * m * k + (trans_a ? term * m + row : row * k + term))} *
             weight.at(batch * n * k + (trans_b ? column * k + term : term * n + column));
    }
    return sums_.finish(sum, check, index);
  }

 private:
  Matmul matmul_;
  Sums sums_;
};

}  // namespace

std::string Matmul::text() const {
  return fmt::format("matmul:b={},m={},n={},k={},trans_a={:d},trans_b={:d},weights={},{},epilogue={}", b, m,
                     n, k, trans_a, trans_b, packed ? "packed" : "dynamic", math.type_text(),
                     math.epilogue.text());
}

OperationPtr make_matmul(const Matmul& matmul) {
  const auto& [b, m, n, k, trans_a, trans_b, packed, math] = matmul;
  require_range("m", m, 1, kMostElements);
  require_sizes({{"b", b}, {"n", n}, {"k", k}});
  require_indexable("input", {b, m, k});
  require_indexable("weight tensor", {b, k, n});
  require_indexable("output", {b, m, n});
  return std::make_shared<MatmulOperation>(matmul);
}

OperationPtr parse_matmul(std::string_view text) {
  const WorkloadKeys keys(
      text, {"b", "m", "n", "k", "trans_a", "trans_b", "weights", "dtype", "accumulate", "epilogue"});
  Matmul matmul{keys.integer("b", 1), keys.integer("m"),   keys.integer("n"),
                keys.integer("k"),    keys.yes("trans_a"), keys.yes("trans_b")};
  // One matrix is usually a layer's weights, and a batch of them is usually computed.
  matmul.packed =
      keys.text("weights", "").empty() ? matmul.b == 1 : keys.choice("weights", {"packed", "dynamic"}) == 0;
  matmul.math = SumMath::parse(keys);
  return make_matmul(matmul);
}

}  // namespace kernfit
