#pragma once

#include "kernels/ptx/wgmma_ptx.cuh"

namespace kf {

// A place in a ring of slots that one thread fills and the warps of a team empty. `Peers` blocks,
// `PeerStride` ranks apart, need the same contents: they take turns to load a slot for all.
template <int First, int SlotBytes, int Slots, int Barriers, int Peers, int PeerStride, bool Refilled>
class Ring {
 public:
  static constexpr int kEnd = First + Slots * SlotBytes;
  static constexpr int kBarriersEnd = Barriers + 16 * Slots;
  static constexpr bool kShared = Peers > 1;

  static KF_DEVICE void init(unsigned warps) {
#pragma unroll
    for (int i = 0; i < (Refilled ? 2 : 1) * Slots; ++i)
      init_barrier(Barriers + 8 * i, i < Slots ? 1 : warps * Peers);
  }

  KF_DEVICE Ring(unsigned rank, unsigned uses)
      : peer_(rank / PeerStride % Peers),
        first_peer_(rank - peer_ * PeerStride),
        slot_(uses % Slots),
        parity_(uses / Slots % 2) {}

  KF_DEVICE SharedOffset slot() const { return First + slot_ * SlotBytes; }

  KF_DEVICE void advance() {
    if (++slot_ < Slots) return;
    slot_ = 0;
    parity_ ^= 1;
  }

  template <class Load>
  KF_DEVICE void fill(unsigned bytes, Load load) {
    if (Refilled) await_phase(emptied(), parity_ ^ 1);
    arrive_expecting(filled(), bytes);
    constexpr unsigned kRanks = ((1u << Peers * PeerStride) - 1) / ((1u << PeerStride) - 1);
    if (slot_ % Peers == peer_)
      load(Delivery{slot(), filled(), static_cast<unsigned short>(kRanks << first_peer_)});
    advance();
  }

  // A block must outlive its peers' last arrivals.
  KF_DEVICE void drain() {
#pragma unroll 1
    for (int i = 0; i < (Refilled && kShared ? Slots : 0); ++i, advance())
      await_phase(emptied(), parity_ ^ 1);
  }

  KF_DEVICE void await_filled() const { await_phase(filled(), parity_); }

  KF_DEVICE void release(unsigned lane) const {
    if (!Refilled || lane >= Peers) return;
    kShared ? arrive_at_peer(first_peer_ + lane * PeerStride, emptied()) : arrive(emptied());
  }

 private:
  KF_DEVICE SharedOffset filled() const { return Barriers + 8 * slot_; }
  KF_DEVICE SharedOffset emptied() const { return Barriers + 8 * (Slots + slot_); }

  unsigned peer_;
  unsigned first_peer_;
  unsigned slot_;
  unsigned parity_;
};

}  // namespace kf
