#pragma once

// A twin of each wrapper in kernels/ptx/cluster_ptx.cuh and wgmma_ptx.cuh. Whatever is asynchronous
// happens as late as it may, and its destination holds poison until then.

#include "measure/emulate/host_twins.cuh"

#if __CUDA_ARCH__ >= 900

#define __cluster_dims__(...)
#define __grid_constant__
#define KF_MULTIPLY(Element, sums, a, b, add, ...) kf::start_product<Element>(sums, a, b, add)

namespace kf {

using EmulatedMap = kernfit::emulate::Map;

struct CountingBarrier {
  unsigned short phase;
  unsigned char pending;
  unsigned char arrivals;
  int bytes;

  static CountingBarrier& at(unsigned rank, unsigned offset) {
    CountingBarrier& barrier = *reinterpret_cast<CountingBarrier*>(host->shared_of(rank, offset, 8));
    if (barrier.phase > 1) host->fault("a barrier is used before it is set up");
    return barrier;
  }

  void update(int arriving, int more_bytes) {
    if (arriving > pending) host->fault("a barrier gets too many arrivals");
    pending -= arriving;
    bytes += more_bytes;
    if (pending > 0 || bytes != 0) return;
    phase ^= 1;
    pending = arrivals;
  }
};

inline void init_barrier(unsigned barrier, unsigned char arrivals) {
  *reinterpret_cast<CountingBarrier*>(host->shared(barrier, 8)) = {0, arrivals, arrivals, 0};
}
inline void announce_block() { host->announce(); }
inline void await_cluster() { host->await_cluster(); }
inline void arrive_at_peer(unsigned rank, unsigned barrier) {
  CountingBarrier::at(rank, barrier).update(1, 0);
}
inline void arrive(unsigned barrier) { arrive_at_peer(host->rank, barrier); }
inline void arrive_expecting(unsigned barrier, unsigned bytes) {
  CountingBarrier::at(host->rank, barrier).update(1, bytes);
}
inline void await_phase(unsigned barrier, unsigned parity) {
  host->wait_while(&CountingBarrier::at(host->rank, barrier).phase, parity);
}

// Starts a transfer to a block. `fill` writes its bytes when it lands.
template <class Fill>
void start_transfer(unsigned rank, unsigned to, unsigned barrier, int bytes, Fill fill) {
  CountingBarrier::at(rank, barrier);
  for (int i = 0; i < bytes; i += 16) __builtin_memset(host->shared_of(rank, to + i, 16), 0xff, 16);
  defer(Queue::Transfers, [=] {
    fill(host->shared_of(rank, to, 16));
    CountingBarrier::at(rank, barrier).update(0, -bytes);
  });
}

template <class Data>
void send(unsigned rank, unsigned to, Data bits, unsigned barrier) {
  start_transfer(rank, to, barrier, 16, [=](char* place) { __builtin_memcpy(place, &bits, 16); });
}

template <bool Shared, class Delivery, class Fill>
void deliver(Delivery delivery, int bytes, Fill fill) {
  for (unsigned rank = 0; rank < 16; ++rank) {
    if (Shared ? delivery.ranks >> rank & 1 : rank == host->rank)
      start_transfer(rank, delivery.to, delivery.barrier, bytes, fill);
  }
}

template <bool Shared, class Delivery>
void load_bytes(Delivery delivery, const char* from, unsigned bytes) {
  host->global(from, 16);
  host->global(from + bytes - 16, 16);
  deliver<Shared>(delivery, bytes, [=](char* place) { __builtin_memcpy(place, from, bytes); });
}

inline unsigned swizzled(unsigned offset) { return offset ^ offset / 128 % 8 * 16; }

struct MappedBox {
  const EmulatedMap* map;
  int at[4];
  int tap[2];

  int rows() const { return map->im2col ? map->box[1] : map->box[1] * map->box[2] * map->box[3]; }

  // Calls `visit` with each 16 bytes' place in shared memory, and in the tensor or else null.
  template <class Visit>
  void for_each_piece(Visit visit) const {
    int next[4] = {0, at[1], at[2], at[3]};
    for (int row = 0; row < rows(); ++row, advance(next)) {
      for (int piece = 0; piece < 8; ++piece) {
        const int place[4] = {at[0] + piece * 8, next[1] + tap[0], next[2] + tap[1], next[3]};
        const char* address = map->address + 2ll * place[0];
        bool inside = true;
        for (int axis = 0; axis < 4; ++axis) {
          inside = inside && static_cast<unsigned>(place[axis]) < map->sizes[axis];
          if (axis > 0) address += place[axis] * map->strides[axis - 1];
        }
        visit(swizzled(row * 128 + piece * 16), inside ? host->global(address, 16) : nullptr);
      }
    }
  }

  void advance(int (&next)[4]) const {
    for (int axis = 1; axis < 3; ++axis) {
      next[axis] += map->steps[axis];
      const int end =
          map->im2col ? map->sizes[axis] + map->upper_corner[axis - 1] : at[axis] + map->box[axis];
      if (next[axis] < end) return;
      next[axis] = map->im2col ? map->lower_corner[axis - 1] : at[axis];
    }
    ++next[3];
  }
};

inline MappedBox box_of(const void* map, const int (&at)[4], unsigned shared, bool im2col) {
  const MappedBox box{static_cast<const EmulatedMap*>(map), {at[0], at[1], at[2], at[3]}};
  if (shared % 1024 != 0) host->fault("a swizzled box is misaligned");
  if (box.map->im2col != im2col) host->fault("a tensor map is of the wrong kind");
  return box;
}

template <bool Shared, class Delivery>
void deliver_box(Delivery delivery, MappedBox box) {
  deliver<Shared>(delivery, box.rows() * 128, [=](char* first) {
    box.for_each_piece([&](unsigned offset, const char* from) {
      from != nullptr ? __builtin_memcpy(first + offset, from, 16) : __builtin_memset(first + offset, 0, 16);
    });
  });
}

struct Corner;
struct Delivery;

template <bool Shared, class To = Delivery, class Place = Corner>
void load_box(To delivery, const void* map, Place corner) {
  deliver_box<Shared>(delivery, box_of(map, corner.at, delivery.to, false));
}

template <bool Shared, class To, class Place = Corner>
void load_taps(To delivery, const void* map, Place corner, int right, int down) {
  MappedBox box = box_of(map, corner.at, delivery.to, true);
  box.tap[0] = right;
  box.tap[1] = down;
  deliver_box<Shared>(delivery, box);
}

template <class Place>
void store_box(const void* map, Place corner, unsigned from) {
  box_of(map, corner.at, from, false).for_each_piece([&](unsigned offset, char* to) {
    const char* piece = host->shared(from + offset, 16);
    if (to != nullptr) __builtin_memcpy(to, piece, 16);
  });
}

inline bool is_elected() { return host->lane == 0; }
template <int Registers>
void shrink_registers() {}
template <int Registers>
void grow_registers() {}
inline void fence_for_async() {}
inline void prefetch_map(const void*) {}
template <class Value>
void pin(Value&) {}

template <class Data>
void store_transposed_matrices(unsigned row, Data bits) {
  const unsigned* lanes = host->exchange(&bits, 16);
  auto* elements = reinterpret_cast<unsigned short*>(host->shared(row, 16));
  for (unsigned i = 0; i < 8; ++i)
    elements[i] =
        lanes[(4 * i + host->lane % 8 / 2) * kExchangeWords + host->lane / 8] >> host->lane % 2 * 16;
}

inline unsigned long long describe(unsigned long long layout, unsigned start) { return layout | start / 16; }

template <class Element>
void read_operand(unsigned long long operand, unsigned row, float (&terms)[16]) {
  const auto field = [&](int bit) { return static_cast<unsigned>(operand >> bit & 0x3fff) * 16; };
  const unsigned start = field(0) + row / 8 * field(32);
  for (unsigned half = 0; half < 2; ++half) {
    const unsigned offset = operand >> 62 == 1 ? swizzled(start + row % 8 * 128 + half * 16)
                                               : start + row % 8 * 16 + half * field(16);
    const auto* words = reinterpret_cast<const unsigned*>(host->shared(offset, 16));
    for (int i = 0; i < 8; ++i) terms[half * 8 + i] = Element::unpack(words[i / 2], i % 2);
  }
}

template <class Element, int Sums>
void start_product(float (&sums)[Sums], unsigned long long a, unsigned long long b, bool add) {
  const unsigned lane = host->lane;
  const unsigned row = threadIdx.x / 32 % 4 * 16 + lane / 4;
  defer(Queue::Products, [=, &sums] {
    float left[2][16];
    for (int half = 0; half < 2; ++half) read_operand<Element>(a, row + 8 * half, left[half]);
    for (int column = 0; column < Sums / 2; ++column) {
      float right[16];
      read_operand<Element>(b, column / 2 * 8 + lane % 4 * 2 + column % 2, right);
      for (int half = 0; half < 2; ++half) {
        float& sum = sums[column / 2 * 4 + half * 2 + column % 2];
        if (!add) sum = 0;
        for (int i = 0; i < 16; ++i) sum += left[half][i] * right[i];
      }
    }
  });
}

template <class Element, class A>
void add_weighted_rows(Element, float (&sums)[32], const A& a, unsigned long long b) {
  const unsigned lane = host->lane;
  const unsigned* quad = host->exchange(&a, 16) + lane / 4 * 4 * kExchangeWords;
  unsigned pairs[2][8];
  for (int i = 0; i < 16; ++i) pairs[i / 8][i % 8] = quad[i % 4 * kExchangeWords + i % 8 / 4 * 2 + i / 8];
  defer(Queue::Products, [=, &sums] {
    for (unsigned term = 0; term < 16; ++term) {
      for (unsigned i = 0; i < 16; ++i) {
        const unsigned offset = swizzled((b & 0x3fff) * 16 + term * 128 + i / 2 * 16 + lane % 4 * 4);
        const unsigned both = *reinterpret_cast<const unsigned*>(host->shared(offset, 4));
        const float weight = Element::unpack(pairs[i % 2][term / 2], term % 2);
        for (int half = 0; half < 2; ++half) sums[2 * i + half] += weight * Element::unpack(both, half);
      }
    }
  });
}

inline void begin_products() {}
inline void commit_products() { host->commit(Queue::Products); }

template <int Pending>
void wait_products() {
  host->finish(Queue::Products, Pending);
  warp_barrier();
}

}  // namespace kf

#endif
