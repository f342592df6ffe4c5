#pragma once

#include "kernels/ptx/elements.cuh"

namespace kf {

// One thread's share of a copy from global to shared memory. Before Ampere, and for lone 2-byte elements,
// there is no asynchronous copy: the data then waits in registers from `start` to `land`.
template <int Bytes, int Count, bool MayBeAsync = true>
class Copies {
 public:
  KF_DEVICE void start(int i, SharedOffset to, const char* from, bool valid, bool wanted) {
    if (kAsync) {
      cp_async<Bytes>(to, from, valid, wanted);
    } else if (wanted) {
      held_[i] = load_or_zero<Bytes>(from, valid);
    }
  }

  KF_DEVICE void land(int i, SharedOffset to, bool wanted) const {
    if (!kAsync && wanted) store_shared(to, held_[i]);
  }

 private:
  static constexpr bool kAsync = MayBeAsync && kHasCpAsync && Bytes >= 4;
  Bits<Bytes> held_[Count] = {};
};

}  // namespace kf
