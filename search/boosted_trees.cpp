#include "search/boosted_trees.h"

#include <xgboost/c_api.h>

#include <array>
#include <cmath>
#include <numeric>

#include "core/errors.h"

namespace kernfit {
namespace {

constexpr int kTrees = 30;

/// Few trees, with large leaves: they are to carry across tasks, and each task's own process fits the
/// rest.
constexpr std::array<std::array<const char*, 2>, 9> kSettings = {{{"objective", "reg:squarederror"},
                                                                  {"tree_method", "hist"},
                                                                  {"max_bin", "64"},
                                                                  {"max_depth", "6"},
                                                                  {"eta", "0.28"},
                                                                  {"min_child_weight", "6"},
                                                                  {"lambda", "4"},
                                                                  {"nthread", "1"},
                                                                  {"verbosity", "0"}}};

void check(int status) {
  if (status != 0) throw environment_error("XGBoost failed: {}", XGBGetLastError());
}

}  // namespace

BoostedTrees::BoostedTrees(std::span<const float> rows, std::span<const float> targets)
    : width_(rows.size() / targets.size()), booster_(nullptr, XGBoosterFree), proxy_(nullptr, XGDMatrixFree) {
  DMatrixHandle proxy = nullptr;
  check(XGProxyDMatrixCreate(&proxy));
  proxy_.reset(proxy);

  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat_omp(rows.data(), targets.size(), width_, NAN, &matrix, 1));
  const std::unique_ptr<void, int (*)(void*)> owner(matrix, XGDMatrixFree);
  check(XGDMatrixSetFloatInfo(matrix, "label", targets.data(), targets.size()));

  BoosterHandle booster = nullptr;
  check(XGBoosterCreate(&matrix, 1, &booster));
  booster_.reset(booster);
  for (const auto& [name, value] : kSettings) check(XGBoosterSetParam(booster, name, value));
  const double mean =
      std::accumulate(targets.begin(), targets.end(), 0.0) / static_cast<double>(targets.size());
  check(XGBoosterSetParam(booster, "base_score", fmt::format("{:.6f}", mean).c_str()));
  for (int tree = 0; tree < kTrees; ++tree) check(XGBoosterUpdateOneIter(booster, tree, matrix));
}

std::vector<float> BoostedTrees::predict(std::span<const float> rows) const {
  const std::size_t count = rows.size() / width_;
  if (count == 0) return {};
  // NumPy's array interface, which XGBoost reads in place.
  const std::string array =
      fmt::format(R"({{"data": [{}, true], "shape": [{}, {}], "typestr": "<f4", "version": 3}})",
                  reinterpret_cast<std::uintptr_t>(rows.data()), count, width_);
  constexpr const char* kOptions =
      R"({"type": 0, "training": false, "iteration_begin": 0, "iteration_end": 0, )"
      R"("strict_shape": false, "missing": NaN, "cache_id": 0})";
  const bst_ulong* shape = nullptr;
  bst_ulong dimensions = 0;
  const float* values = nullptr;
  check(XGBoosterPredictFromDense(booster_.get(), array.c_str(), kOptions, proxy_.get(), &shape, &dimensions,
                                  &values));
  return {values, values + count};
}

}  // namespace kernfit
