#pragma once

#include "kernels/ops/nms/nms_sort.cuh"

// Every operation on coordinates is rounded on its own, never fused with the next, so that all configs and
// the CPU agree on a pair whose overlap is next to the threshold.

namespace kf {

struct Box {
  float x0, y0, x1, y1;

  // It overlaps nothing.
  static KF_DEVICE Box inert() { return {infinity(), infinity(), -infinity(), -infinity()}; }

  static KF_DEVICE Box from_bits(const Bits<16>& bits) {
    return {__uint_as_float(bits.word[0]), __uint_as_float(bits.word[1]), __uint_as_float(bits.word[2]),
            __uint_as_float(bits.word[3])};
  }
  KF_DEVICE Bits<16> bits() const {
    return {{__float_as_uint(x0), __float_as_uint(y0), __float_as_uint(x1), __float_as_uint(y1)}};
  }

  KF_DEVICE float area() const { return __fmul_rn(__fsub_rn(x1, x0), __fsub_rn(y1, y0)); }
  KF_DEVICE bool touches(const Box& other) const {
    return x0 < other.x1 && other.x0 < x1 && y0 < other.y1 && other.y0 < y1;
  }

  KF_DEVICE bool overlaps(const Box& other, float threshold) const {
    if (!touches(other)) return false;
    const float shared =
        Box{fmaxf(x0, other.x0), fmaxf(y0, other.y0), fminf(x1, other.x1), fminf(y1, other.y1)}.area();
    return __fdiv_rn(shared, __fsub_rn(__fadd_rn(area(), other.area()), shared)) > threshold;
  }
};

template <class P>
KF_DEVICE Box read_box(const char* boxes, unsigned list, unsigned index) {
  using Element = typename P::Element;
  float v[4];
  to_floats<Element>(load_global<4 * Element::kBytes>(
                         element_at<Element>(boxes, (list / P::kClasses * P::kBoxes + index) * 4)),
                     v);
  const float half_x = __fmul_rn(v[2], 0.5f);
  const float half_y = __fmul_rn(v[3], 0.5f);
  const Box box = P::kCentered
                      ? Box{__fsub_rn(v[0], half_x), __fsub_rn(v[1], half_y), __fadd_rn(v[0], half_x),
                            __fadd_rn(v[1], half_y)}
                      : Box{fminf(v[0], v[2]), fminf(v[1], v[3]), fmaxf(v[0], v[2]), fmaxf(v[1], v[3])};
  // A NaN leaves a side of no length, and an infinity an area that is none.
  return box.x0 < box.x1 && box.y0 < box.y1 && box.area() < infinity() ? box : Box::inert();
}

// The sorted boxes of a list.
template <class P>
struct RankedBoxes {
  const char* boxes;
  const char* order;

  KF_DEVICE unsigned index(unsigned list, unsigned rank) const {
    return load_word(order, list * P::kBoxes + rank);
  }
  KF_DEVICE Box box(unsigned list, unsigned rank, bool exists) const {
    return exists ? read_box<P>(boxes, list, index(list, rank)) : Box::inert();
  }
};

KF_DEVICE unsigned most_to_keep(int asked, int capacity) { return max(0, min(asked, capacity)); }

}  // namespace kf
