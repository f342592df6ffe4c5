#include "model/quantization/weight_rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

/// Rounds one output channel's weights, which are [channels, taps] and have been divided by their scale.
class FilterRounding {
 public:
  FilterRounding(const ChannelMoments& inputs, std::size_t first_channel, std::size_t channels)
      : inputs_(inputs), first_(first_channel), order_(channels) {
    // The channels with the least mean come last, and make the finest corrections.
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater(),
                             [&](std::size_t channel) { return std::abs(inputs.mean(first_ + channel)); });
  }

  void round(std::span<double> weights) const {
    const std::size_t taps = weights.size() / order_.size();
    double mean_error = 0;
    for (const std::size_t channel : order_) {
      const double mean = inputs_.mean(first_ + channel);
      // The change of a weight that best makes up for the error so far.
      double carried =
          mean == 0 ? 0 : std::clamp(mean_error * mean / inputs_.mean_square(first_ + channel), -0.5, 0.5);
      for (double& weight : weights.subspan(channel * taps, taps)) {
        const double error = weight - std::clamp(std::nearbyint(weight + carried), -127.0, 127.0);
        carried += error;
        mean_error += error * mean;
        weight = std::nearbyint(weight - error);
      }
    }
  }

 private:
  const ChannelMoments& inputs_;
  std::size_t first_;
  std::vector<std::size_t> order_;
};

}  // namespace

void ChannelMoments::add(const HostTensor& tensor, std::size_t axis) {
  const auto inner = static_cast<std::size_t>(product(std::span(tensor.shape).subspan(axis + 1)));
  const std::span values(reinterpret_cast<const float*>(tensor.bytes.data()),
                         tensor.bytes.size() / sizeof(float));
  sums_.resize(static_cast<std::size_t>(tensor.shape[axis]));
  squares_.resize(sums_.size());
  for (std::size_t run = 0; run * inner < values.size(); ++run) {
    for (const double value : values.subspan(run * inner, inner)) {
      sums_[run % channels()] += value;
      squares_[run % channels()] += value * value;
    }
  }
  count_ += static_cast<double>(values.size()) / static_cast<double>(channels());
}

double stored_scale(double scale, DType real) {
  HostTensor stored{real};
  stored.append(std::max(scale, real == DType::F16 ? 0x1p-24 : 0x1p-100));
  return stored.at(0);
}

std::vector<double> least_scales(const HostTensor& weights, std::size_t axis, DType dtype) {
  std::vector<double> scales(static_cast<std::size_t>(weights.shape[axis]));
  const auto run = static_cast<std::size_t>(product(std::span(weights.shape).subspan(axis + 1)));
  for (std::size_t i = 0; const double weight : weights.numbers()) {
    double& scale = scales[i++ / run % scales.size()];
    scale = std::max(scale, std::abs(weight) / (dtype == DType::F8 ? kLargestFloat8 : 127));
  }
  return scales;
}

RoundedWeights rounded_weights(const HostTensor& given, std::size_t axis, DType dtype,
                               std::span<const double> scales, const ChannelMoments& inputs) {
  std::vector<double> values = given.numbers();
  const auto outputs = static_cast<std::size_t>(given.shape[axis]);
  const auto channels = static_cast<std::size_t>(given.shape[1 - axis]);
  const std::size_t length = values.size() / outputs;
  const std::size_t group_outputs = outputs / (inputs.channels() / channels);
  RoundedWeights result{
      {{dtype, given.shape}, {given.dtype, {given.shape[axis]}}, static_cast<std::int64_t>(axis)}};
  std::optional<FilterRounding> rounding;
  std::vector<double> filter(length);
  double signal = 0;
  double noise = 0;
  for (std::size_t output = 0; output < outputs; ++output) {
    const auto weight = [&](std::size_t i) -> double& {
      return values[axis == 0 ? output * length + i : i * outputs + output];
    };
    const double scale = stored_scale(scales[output], given.dtype);
    result.weights.scales.append(scale);
    for (std::size_t i = 0; i < length; ++i)
      filter[i] = dtype == DType::F8 ? quantized(weight(i) / scale, dtype, 0) : weight(i) / scale;
    if (output % group_outputs == 0) rounding.emplace(inputs, output / group_outputs * channels, channels);
    if (rounding && dtype != DType::F8) rounding->round(filter);
    for (std::size_t i = 0; i < length; ++i) {
      signal += weight(i) * weight(i);
      noise += std::pow(filter[i] * scale - weight(i), 2);
      weight(i) = filter[i];
    }
  }
  for (const double value : values) result.weights.values.append(value);
  result.error = signal == 0 ? 0 : std::sqrt(noise / signal);
  return result;
}

}  // namespace kernfit
