#pragma once

#include "kernels/ptx/elements.cuh"

// The routine of the kernels between the tuned ones. Each thread computes a few elements from a generated
// formula, in `float` or in `long long`.

namespace kf {

template <class Element>
KF_DEVICE float read_float(const char* buffer, int index) {
  return Element::unpack(load_global<Element::kBytes>(element_at<Element>(buffer, index)).word[0], 0);
}

template <class Element>
KF_DEVICE void write_float(char* buffer, int index, float value) {
  store_global(element_at<Element>(buffer, index), from_floats<Element, 1>(&value));
}

template <class Element>
KF_DEVICE float rounded_to(float value) {
  return Element::unpack(Element::pack(value, value), 0);
}

template <class Stored>
union Plain {
  Stored value;
  Bits<sizeof(Stored)> bits;
};

template <class Stored>
KF_DEVICE Stored read_plain(const char* buffer, int index) {
  Plain<Stored> plain;
  plain.bits = load_global<sizeof(Stored)>(buffer + sizeof(Stored) * index);
  return plain.value;
}

template <class Stored>
KF_DEVICE void write_plain(char* buffer, int index, Stored value) {
  store_global(buffer + sizeof(Stored) * index, Plain<Stored>{value}.bits);
}

// These two leave a NaN a NaN.
template <class Number>
KF_DEVICE Number larger(Number left, Number right) {
  return left > right || left != left ? left : right;
}
template <class Number>
KF_DEVICE Number smaller(Number left, Number right) {
  return left < right || left != left ? left : right;
}

KF_DEVICE int clamped(long long index, int size) {
  return index < 0 ? 0 : index >= size ? size - 1 : static_cast<int>(index);
}
// An index that counts from the end if it is negative. One that is out of range reads the nearest element.
KF_DEVICE int index_within(long long index, int size) {
  return clamped(index < 0 ? index + size : index, size);
}

// Dividing an integer by 0 gives 0.
KF_DEVICE long long quotient(long long left, long long right) {
  return right == 0 ? 0 : right == -1 ? 0ull - left : left / right;
}
KF_DEVICE float quotient(float left, float right) { return left / right; }
KF_DEVICE long long truncated_mod(long long left, long long right) {
  return right == 0 || right == -1 ? 0 : left % right;
}
KF_DEVICE float truncated_mod(float left, float right) { return fmodf(left, right); }

template <class Number>
KF_DEVICE Number floored_mod(Number left, Number right) {
  const Number rest = truncated_mod(left, right);
  return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
}

KF_DEVICE float power(float base, float exponent) {
  return exponent == 2.0f ? base * base : powf(base, exponent);
}
KF_DEVICE long long power(long long base, long long exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  unsigned long long result = 1;
  for (unsigned long long factor = base; exponent != 0; exponent /= 2, factor *= factor)
    result *= exponent % 2 != 0 ? factor : 1;
  return result;
}

KF_DEVICE float softplus(float x) { return larger(x, 0.0f) + log1pf(expf(-fabsf(x))); }

// A NaN ranks above every number, and no two places tie.
template <class Number>
KF_DEVICE bool ranks_before(Number left, int left_place, Number right, int right_place, bool largest) {
  const bool above = left > right || (left != left && right == right);
  const bool below = left < right || (left == left && right != right);
  return above || below ? above == largest : left_place < right_place;
}

template <class P>
class Map {
 public:
  template <class... Inputs>
  KF_DEVICE Map(unsigned, char* output, Inputs... inputs) : output_(output), inputs_{inputs...} {}

  // A thread's elements are a block's width apart, so that a warp's are side by side. All its loads come
  // before its first store, and so are in flight together.
  KF_DEVICE void run(unsigned block, unsigned thread) const {
    const unsigned first = block * (P::kThreads * P::kEach) + thread;
    if (first >= P::kElements) return;
    typename P::Number values[P::kEach];
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      const unsigned element = first + i * P::kThreads;
      values[i] = P::compute(element < P::kElements ? element : first, inputs_);
    }
#pragma unroll
    for (int i = 0; i < P::kEach; ++i) {
      if (first + i * P::kThreads < P::kElements) P::store(output_, first + i * P::kThreads, values[i]);
    }
  }

 private:
  char* output_;
  const char* inputs_[max(P::kInputs, 1)];
};

}  // namespace kf
