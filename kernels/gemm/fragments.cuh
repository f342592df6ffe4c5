#pragma once

#include "kernels/ptx/elements.cuh"

namespace kf {

// A lane's operands for one step of `Warp`, which is Warp::kStepBytes of K.
template <class Warp, int Rows>
struct Fragments {
  Bits<16> a[Rows / 16];
  typename Warp::ColumnsB b;

  // `a_row(i)` is this lane's chunk of the i-th 16 rows of A: see Warp::row_of_a and Warp::chunk_of_a. `b` is
  // the start of the warp's columns of B.
  template <class RowOf>
  static KF_DEVICE Fragments load(RowOf a_row, SharedOffset b, unsigned lane) {
    Fragments fragments;
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) fragments.a[i] = Warp::load_a(a_row(i));
    fragments.b = Warp::load_b(b, lane);
    return fragments;
  }
};

}  // namespace kf
