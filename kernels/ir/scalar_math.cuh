#pragma once

#include "kernels/ptx/elements.cuh"

namespace kf {

KF_DEVICE float relu(float x) { return max_nan(x, 0.0f); }
KF_DEVICE float relu6(float x) { return min_nan(relu(x), 6.0f); }
KF_DEVICE float leaky_relu(float x, float slope) { return x < 0.0f ? x * slope : x; }
KF_DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
KF_DEVICE float silu(float x) { return x * sigmoid(x); }
KF_DEVICE float hardsigmoid(float x) { return relu6(x + 3.0f) * (1.0f / 6.0f); }
KF_DEVICE float hardswish(float x) { return x * hardsigmoid(x); }
template <class Element>
KF_DEVICE float gelu(float x) {
  if (Element::kBytes == 4) return 0.5f * x * (1.0f + erff(x * 0.70710678f));
  // A minimax fit of log2 of the normal tail. It is within 7e-7 of the definition, at a third of erff's cost.
  const float a = fminf(fabsf(x), 9.0f);
  const float tail =
      ((((-0.000494235833f * a + 0.0072435189f) * a - 0.0522577427f) * a - 0.459486342f) * a - 1.151036f) * a;
  return relu(x) - a * exp2(tail - 1.0f);
}
KF_DEVICE float gelu_tanh(float x) { return x * sigmoid(x * (1.59576912f + 0.07135482f * x * x)); }
KF_DEVICE float tanh(float x) { return tanhf(x); }

}  // namespace kf
