#pragma once

#include "kernels/ptx/elements.cuh"

namespace kf {

// One head's mask: FP32 values that are added to its scores, if P::kBiased, and causality, if P::kCausal.
//
// Exporters mask with the lowest float, which times log2(e) would be minus infinity. So biased scores stay in
// natural units, and only their differences are converted.
template <class P>
class AttentionMask {
 public:
  static constexpr float kToBits = P::kBiased ? 1.44269504f : 1.0f;
  // Whether all queries share one row of it.
  static constexpr bool kPadding = P::kMaskRowStride == 0;

  KF_DEVICE AttentionMask(const typename P::Sizes& sizes, const char* mask, unsigned batch, unsigned head)
      : sizes_(sizes),
        values_(element_at<F32>(mask, batch % P::kMaskBatches * sizes.mask_batch + head * sizes.mask_head)) {
    const float first = P::kCausal && P::kBiased ? at(0, 0) : 0.0f;
    future_ = first <= kMasked ? first : -infinity();
  }

  // The score of a key that comes after the query. After left padding it is the padding's, so that a query
  // with no key at all averages every value, as it does when both masks are one tensor.
  KF_DEVICE float future() const { return future_; }

  // The keys beyond these count for none of the queries.
  KF_DEVICE unsigned keys_for(unsigned first_row, unsigned rows) const {
    if (!P::kCausal || (P::kBiased && future_ > -infinity() && at(0, first_row) <= kMasked))
      return sizes_.keys;
    return min(first_row + rows, sizes_.keys);
  }

  KF_DEVICE float at(unsigned row, unsigned key) const {
    return __uint_as_float(load_or_zero<4>(address(row, key), key < sizes_.keys).word[0]);
  }

  // A row that all queries share comes from L1, so finding out at run time would cost more than it saves.
  KF_DEVICE bool has_aligned_pairs() const { return (P::kFixedKeys || !kPadding) && sizes_.keys % 2 == 0; }

  // Whether so many keys from `first` on, which is a multiple of them, are all there.
  KF_DEVICE bool has_all(unsigned first, unsigned count) const {
    return (P::kFixedKeys && P::kKeys % count == 0) || first + count <= sizes_.keys;
  }

  // For the even key `first + offset`, and the next. A constant offset costs no arithmetic, and keys that are
  // known to be `present` no test.
  KF_DEVICE void pair(unsigned row, unsigned first, int offset, bool aligned, bool present,
                      float* two) const {
    const char* place = address(row, first) + 4 * offset;
    const int left = sizes_.keys - first;
    if (aligned) return to_floats<F32>(load_or_zero<8>(place, present || offset < left), two);
    to_floats<F32>(load_or_zero<4>(place, present || offset < left), two);
    to_floats<F32>(load_or_zero<4>(place + 4, present || offset + 1 < left), two + 1);
  }

  // The factor that normalises a row. One whose scores are all minus infinity gives zeros.
  static KF_DEVICE float share(float total) {
    return P::kBiased && total == 0.0f ? 0.0f : __fdividef(1.0f, total);
  }

 private:
  static constexpr float kMasked = -1e30f;

  KF_DEVICE const char* address(unsigned row, unsigned key) const {
    return element_at<F32>(element_at<F32>(values_, 1u * min(row, sizes_.queries - 1) * sizes_.mask_row),
                           key);
  }

  const typename P::Sizes& sizes_;
  const char* values_;
  float future_;
};

}  // namespace kf
