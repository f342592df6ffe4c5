#pragma once

#include "kernels/ptx/wgmma_ptx.cuh"

namespace kf {

// One thread's position in a pipeline of `Stages` stages in shared memory, each with a full and an empty
// barrier. A producer thread fills the stages through TMA, and consumer warps release them. `Ctas` CTAs,
// `CtaStride` ranks apart, need the same contents: they take turns to multicast a stage to all. Unless stages
// are `Refilled`, the empty barriers are unused.
template <int First, int StageBytes, int Stages, int Barriers, int Ctas, int CtaStride, bool Refilled>
class TmaPipeline {
 public:
  static constexpr bool kMulticast = Ctas > 1;

  static KF_DEVICE void init(unsigned consumer_warps) {
#pragma unroll
    for (int i = 0; i < (Refilled ? 2 : 1) * Stages; ++i)
      mbarrier_init(Barriers + 8 * i, i < Stages ? 1 : consumer_warps * Ctas);
  }

  // Starts after `advances` calls of `advance`.
  KF_DEVICE TmaPipeline(unsigned rank, unsigned advances)
      : cta_(rank / CtaStride % Ctas),
        first_rank_(rank - cta_ * CtaStride),
        stage_(advances % Stages),
        parity_(advances / Stages % 2) {}

  KF_DEVICE SharedOffset stage() const { return First + stage_ * StageBytes; }

  KF_DEVICE void advance() {
    if (++stage_ < Stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  template <class Load>
  KF_DEVICE void fill(unsigned bytes, Load load) {
    if (Refilled) mbarrier_wait(empty_barrier(), parity_ ^ 1);
    start(bytes, load);
    advance();
  }

  // For a whole warp that consumes too. Were one lane to wait alone, ptxas would count on no convergence
  // afterwards, and keep descriptors out of the uniform registers.
  template <class Load>
  KF_DEVICE void fill_as_warp(unsigned bytes, Load load) const {
    if (Refilled) mbarrier_wait(empty_barrier(), parity_ ^ 1);
    if (elect_one()) start(bytes, load);
    syncwarp();
  }

  // A CTA must not exit while others can still arrive at its empty barriers.
  KF_DEVICE void drain() {
#pragma unroll 1
    for (int i = 0; i < (Refilled && kMulticast ? Stages : 0); ++i, advance())
      mbarrier_wait(empty_barrier(), parity_ ^ 1);
  }

  KF_DEVICE void wait_full() const { mbarrier_wait(full_barrier(), parity_); }

  KF_DEVICE void release(unsigned lane) const {
    if (!Refilled || lane >= Ctas) return;
    kMulticast ? mbarrier_arrive_remote(first_rank_ + lane * CtaStride, empty_barrier())
               : mbarrier_arrive(empty_barrier());
  }

 private:
  template <class Load>
  KF_DEVICE void start(unsigned bytes, Load load) const {
    mbarrier_arrive_expect_tx(full_barrier(), bytes);
    constexpr unsigned kRanks = ((1u << Ctas * CtaStride) - 1) / ((1u << CtaStride) - 1);
    if (stage_ % Ctas == cta_)
      load(TmaDestination{stage(), full_barrier(), static_cast<unsigned short>(kRanks << first_rank_)});
  }

  KF_DEVICE SharedOffset full_barrier() const { return Barriers + 8 * stage_; }
  KF_DEVICE SharedOffset empty_barrier() const { return Barriers + 8 * (Stages + stage_); }

  unsigned cta_;
  unsigned first_rank_;
  unsigned stage_;
  unsigned parity_;
};

}  // namespace kf
