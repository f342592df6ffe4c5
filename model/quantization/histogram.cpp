#include "model/quantization/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace kernfit {
namespace {

constexpr std::size_t kBinsPerOctave = 128;
constexpr std::size_t kFirstInfinite = 255 * kBinsPerOctave;
/// How far below the largest element the range may end.
constexpr std::size_t kClippedBins = 6 * kBinsPerOctave;

double lower_edge(std::size_t bin) { return std::bit_cast<float>(static_cast<std::uint32_t>(bin << 16)); }

}  // namespace

bool Histogram::add(const HostTensor& tensor) {
  for (std::size_t byte = 0; byte < tensor.bytes.size(); byte += 4) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &tensor.bytes[byte], sizeof bits);
    ++counts_[bits << 1 >> 17];
    has_negatives_ |= bits > 0x80000000U;
  }
  return std::all_of(counts_.begin() + kFirstInfinite, counts_.end(), std::logical_not());
}

void Histogram::add(const Histogram& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
  has_negatives_ |= other.has_negatives_;
}

Histogram::Fit Histogram::fit(DType dtype) const {
  std::vector<std::pair<double, double>> bins;
  std::size_t end = 0;
  double signal = 0;
  for (std::size_t bin = kBinsPerOctave; bin + 1 < kFirstInfinite; ++bin) {
    if (counts_[bin] == 0) continue;
    const auto& [size, count] = bins.emplace_back((lower_edge(bin) + lower_edge(bin + 1)) / 2, counts_[bin]);
    signal += count * size * size;
    end = bin + 1;
  }
  if (bins.empty()) return {{dtype}};
  if (dtype == DType::F8) return {{dtype, lower_edge(end) / kLargestFloat8}};

  Fit best{.error = HUGE_VAL};
  for (std::size_t bin = end; bin > kBinsPerOctave && bin + kClippedBins > end; --bin) {
    const double limit = lower_edge(bin);
    const double step = limit / (has_negatives_ ? 127 : 255);
    double noise = 0;
    for (const auto& [size, count] : bins)
      noise +=
          count * (size > limit ? (size - limit) * (size - limit) : std::min(size * size, step * step / 12));
    if (const double error = std::sqrt(noise / signal); error < best.error)
      best = {{has_negatives_ ? DType::I8 : DType::U8, step}, error};
  }
  return best;
}

}  // namespace kernfit
