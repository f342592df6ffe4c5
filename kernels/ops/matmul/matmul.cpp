#include "kernels/ops/matmul/matmul.h"

#include <fmt/format.h>

#include <cmath>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/ops/references.h"

namespace kernfit {
namespace {

std::vector<Family> families_of(const Matmul& matmul) {
  const gemm::Gemm problem = gemm_of(matmul);
  if (matmul.row_norm > 0) return {mma_family(problem), wgmma_family(problem)};
  return all_families(problem);
}

WorkloadNames names_of(const Matmul& matmul) {
  const auto& [b, m, n, k, trans_a, trans_b, packed, math, row_norm] = matmul;
  Matmul core = matmul;
  // Packing hides how the weights were stored.
  core.trans_b = trans_b && !packed;
  return {"matmul", matmul.text(), text_without_epilogue(core),
          fmt::format("matmul {}{}{}x{}{} by {}x{}{}{} {}", row_norm > 0 ? "normalized " : "",
                      b > 1 ? fmt::format("{} of ", b) : "", m, k, trans_a ? " T" : "", k, n,
                      trans_b ? " T" : "", packed ? "" : " dynamic", math.label()),
          2 * b * m * n * k};
}

std::vector<std::int64_t> matrices(std::int64_t batch, std::int64_t rows, std::int64_t columns,
                                   bool transposed) {
  return {batch, transposed ? columns : rows, transposed ? rows : columns};
}

class MatmulOperation final : public Contraction {
 public:
  explicit MatmulOperation(const Matmul& matmul)
      : Contraction(names_of(matmul), families_of(matmul), matmul.math,
                    {matrices(matmul.b, matmul.m, matmul.k, matmul.trans_a),
                     matrices(matmul.b, matmul.k, matmul.n, matmul.trans_b),
                     {matmul.b, matmul.m, matmul.n},
                     matmul.k},
                    true, matmul),
        matmul_(matmul) {}

  [[nodiscard]] Program program() const override {
    return loop_nest(buffers(), {{"b", matmul_.b}, {"m", matmul_.m}, {"n", matmul_.n}}, {{"k", matmul_.k}});
  }

  /// A root is never exact. The inputs get a mean, which the variance must not count.
  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override {
    if (matmul_.row_norm == 0) return Contraction::check(kind, seed);
    Check check = Contraction::check(CheckKind::Random, seed);
    check.fills["input"].offset = 0.5;
    check.tolerance.absolute *= 4;
    return check;
  }

  [[nodiscard]] Reference reference() const override {
    return reference_from("kernels/ops/matmul/matmul_reference.cuh", "matmul_sum",
                          {{"m", matmul_.m},
                           {"n", matmul_.n},
                           {"k", matmul_.k},
                           {"trans_a", flag(matmul_.trans_a)},
                           {"trans_b", flag(matmul_.trans_b)}},
                          float_member("row_norm", matmul_.row_norm));
  }

 private:
  [[nodiscard]] double dot(const HostInput& input, const HostInput& weight,
                           std::int64_t index) const override {
    const auto& [b, m, n, k, trans_a, trans_b, packed, math, row_norm] = matmul_;
    const std::int64_t batch = index / n / m;
    const std::int64_t row = index / n % m;
    const std::int64_t column = index % n;
    double sum = 0;
    for (std::int64_t i = 0; i < k; ++i) {
      sum += input(batch * m * k + (trans_a ? i * m + row : row * k + i)) *
             weight(batch * n * k + (trans_b ? column * k + i : i * n + column));
    }
    if (row_norm == 0) return sum;
    double mean = 0;
    double variance = 0;
    for (std::int64_t i = 0; i < k; ++i) mean += input(row * k + i) / real(k);
    for (std::int64_t i = 0; i < k; ++i) variance += std::pow(input(row * k + i) - mean, 2) / real(k);
    return sum / std::sqrt(variance + row_norm);
  }

  Matmul matmul_;
};

}  // namespace

gemm::Gemm gemm_of(const Matmul& matmul) {
  using gemm::Axis;
  using Loader = gemm::OperandB::Loader;
  const auto& [b, m, n, k, trans_a, trans_b, packed, math, row_norm] = matmul;
  const DType dtype = math.dtype;
  return {b,
          m,
          n,
          k,
          {dtype, gemm::StridedLoader{m * k, trans_a ? 1 : k, trans_a ? m : 1},
           trans_a ? 1 : widest_vector(dtype, k), 0, row_norm},
          {math.weight_type(), packed ? Loader::Packed : Loader::Gathered,
           widest_vector(dtype, trans_b ? k : n), !trans_b},
          math.accumulator(),
          gemm::Output::of(math, n, n),
          {Axis::of("b"), Axis::of("m"), Axis::of("n"), Axis::of("k")}};
}

std::string Matmul::text() const {
  return fmt::format("matmul:b={},m={},n={},k={},trans_a={:d},trans_b={:d},weights={},{}{},epilogue={}", b, m,
                     n, k, trans_a, trans_b, packed ? "packed" : "dynamic",
                     row_norm > 0 ? fmt::format("row_norm={},", row_norm) : "", math.type_text(),
                     math.epilogue.text());
}

OperationPtr make_matmul(const Matmul& matmul) {
  const auto& [b, m, n, k, trans_a, trans_b, packed, math, row_norm] = matmul;
  require_range("m", m, 1, kMostElements);
  require_sizes({{"b", b}, {"n", n}, {"k", k}});
  require_indexable("input", {b, m, k});
  require_indexable("weight tensor", {b, k, n});
  require_indexable("output", {b, m, n});
  math.require_room(k);
  if (row_norm != 0 && (row_norm < 0 || !std::isnormal(row_norm) || !matmul.takes_row_norm())) {
    throw InputError(
        "key 'row_norm' is above 0, and needs f16 or bf16 with FP32 accumulators, one packed matrix, an "
        "untransposed input, and k of at least 16");
  }
  return std::make_shared<MatmulOperation>(matmul);
}

OperationPtr parse_matmul(std::string_view text) {
  const WorkloadKeys keys(text, {"b", "m", "n", "k", "trans_a", "trans_b", "weights", "dtype", "accumulate",
                                 "output", "residual", "epilogue", "row_norm"});
  Matmul matmul{keys.integer("b", 1), keys.integer("m"),   keys.integer("n"),
                keys.integer("k"),    keys.yes("trans_a"), keys.yes("trans_b")};
  // One matrix is usually a layer's weights, and a batch of them is usually computed.
  matmul.packed =
      keys.text("weights", "").empty() ? matmul.b == 1 : keys.choice("weights", {"packed", "dynamic"}) == 0;
  matmul.math = SumMath::parse(keys);
  matmul.row_norm = keys.number("row_norm", 0);
  return make_matmul(matmul);
}

}  // namespace kernfit
