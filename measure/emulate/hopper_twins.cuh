#pragma once

// A twin of each wrapper in kernels/ptx/cluster_ptx.cuh and wgmma_ptx.cuh. Whatever is asynchronous
// happens as late as it may, and its destination holds poison until then.

#include "measure/emulate/host_twins.cuh"

#if __CUDA_ARCH__ >= 900

#define __cluster_dims__(...)
#define __grid_constant__
#define KF_WGMMA(Left, Right, acc, a, b, add, ...) kf::start_wgmma<Left, Right>(acc, a, b, add)
// Released bundles have this form.
#define KF_WGMMA_SS(Element, ...) KF_WGMMA(Element, Element, __VA_ARGS__)

namespace kf {

using EmulatedMap = kernfit::emulate::Map;

struct Mbarrier {
  unsigned short phase;
  long long pending : 12;
  long long arrivals : 12;
  long long bytes : 24;

  static Mbarrier& at(unsigned rank, unsigned offset) {
    Mbarrier& barrier = *reinterpret_cast<Mbarrier*>(host->shared_of(rank, offset, 8));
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

static_assert(sizeof(Mbarrier) == 8, "it lies where the real one would");

inline void mbarrier_init(unsigned barrier, int arrivals) {
  *reinterpret_cast<Mbarrier*>(host->shared(barrier, 8)) = {0, arrivals, arrivals, 0};
}
inline void cluster_arrive() { host->cluster_arrive(); }
inline void cluster_wait() { host->cluster_wait(); }
inline void mbarrier_arrive_remote(unsigned rank, unsigned barrier) {
  Mbarrier::at(rank, barrier).update(1, 0);
}
inline void mbarrier_arrive(unsigned barrier) { mbarrier_arrive_remote(host->rank, barrier); }
inline void mbarrier_arrive_expect_tx(unsigned barrier, unsigned bytes) {
  Mbarrier::at(host->rank, barrier).update(1, bytes);
}
inline void mbarrier_wait(unsigned barrier, unsigned parity) {
  host->wait_while(&Mbarrier::at(host->rank, barrier).phase, parity);
}

// Starts a transfer to a block. `fill` writes its bytes when it lands.
template <class Fill>
void start_transfer(unsigned rank, unsigned to, unsigned barrier, int bytes, Fill fill) {
  Mbarrier::at(rank, barrier);
  for (int i = 0; i < bytes; i += 16) __builtin_memset(host->shared_of(rank, to + i, 16), 0xff, 16);
  defer(Queue::Transfers, [=] {
    fill(host->shared_of(rank, to, 16));
    Mbarrier::at(rank, barrier).update(0, -bytes);
  });
}

template <class Data>
void st_async(unsigned rank, unsigned to, Data bits, unsigned barrier) {
  start_transfer(rank, to, barrier, 16, [=](char* place) { __builtin_memcpy(place, &bits, 16); });
}

template <bool Multicast, class TmaDestination, class Fill>
void start_load(TmaDestination destination, int bytes, Fill fill) {
  for (unsigned rank = 0; rank < 16; ++rank) {
    if (Multicast ? destination.ranks >> rank & 1 : rank == host->rank)
      start_transfer(rank, destination.to, destination.barrier, bytes, fill);
  }
}

template <bool Multicast, class TmaDestination>
void cp_async_bulk(TmaDestination destination, const char* from, unsigned bytes) {
  host->global(from, 16);
  host->global(from + bytes - 16, 16);
  start_load<Multicast>(destination, bytes, [=](char* place) { __builtin_memcpy(place, from, bytes); });
}

inline unsigned swizzled(unsigned offset, unsigned row_bytes = 128) {
  return offset ^ offset / 128 % (row_bytes / 16) * 16;
}

struct MappedBox {
  const EmulatedMap* map;
  int at[4];
  int tap[2];

  int row_bytes() const { return map->box[0] * map->element_bytes; }
  int rows() const { return map->im2col ? map->box[1] : map->box[1] * map->box[2] * map->box[3]; }

  // Calls `visit` with each 16 bytes' place in shared memory, and in the tensor or else null.
  template <class Visit>
  void for_each_piece(Visit visit) const {
    int next[4] = {0, at[1], at[2], at[3]};
    for (int row = 0; row < rows(); ++row, advance(next)) {
      for (int piece = 0; piece < row_bytes() / 16; ++piece) {
        const int place[4] = {at[0] + piece * 16 / map->element_bytes, next[1] + tap[0], next[2] + tap[1],
                              next[3]};
        const char* address = map->address + 1ll * map->element_bytes * place[0];
        bool inside = true;
        for (int axis = 0; axis < 4; ++axis) {
          inside = inside && static_cast<unsigned>(place[axis]) < map->sizes[axis];
          if (axis > 0) address += place[axis] * map->strides[axis - 1];
        }
        visit(swizzled(row * row_bytes() + piece * 16, row_bytes()),
              inside ? host->global(address, 16) : nullptr);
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

template <bool Multicast, class TmaDestination>
void start_box_load(TmaDestination destination, MappedBox box) {
  start_load<Multicast>(destination, box.rows() * box.row_bytes(), [=](char* first) {
    box.for_each_piece([&](unsigned offset, const char* from) {
      from != nullptr ? __builtin_memcpy(first + offset, from, 16) : __builtin_memset(first + offset, 0, 16);
    });
  });
}

struct TmaCoord;
struct TmaDestination;

template <bool Multicast, class To = TmaDestination, class Place = TmaCoord>
void tma_load(To destination, const void* map, Place coord) {
  start_box_load<Multicast>(destination, box_of(map, coord.at, destination.to, false));
}

template <bool Multicast, class To, class Place = TmaCoord>
void tma_load_im2col(To destination, const void* map, Place coord, int right, int down) {
  MappedBox box = box_of(map, coord.at, destination.to, true);
  box.tap[0] = right;
  box.tap[1] = down;
  start_box_load<Multicast>(destination, box);
}

template <class Place>
void tma_store(const void* map, Place coord, unsigned from) {
  box_of(map, coord.at, from, false).for_each_piece([&](unsigned offset, char* to) {
    const char* piece = host->shared(from + offset, 16);
    if (to != nullptr) __builtin_memcpy(to, piece, 16);
  });
}

inline bool elect_one() { return host->lane == 0; }
template <int Registers>
void setmaxnreg_dec() {}
template <int Registers>
void setmaxnreg_inc() {}
inline void fence_proxy_async() {}
inline void prefetch_tensormap(const void*) {}
template <class Value>
void fence_operand(Value&) {}

template <class Data>
void stmatrix_trans(unsigned row, Data bits) {
  const unsigned* lanes = host->exchange(&bits, 16);
  auto* elements = reinterpret_cast<unsigned short*>(host->shared(row, 16));
  for (unsigned i = 0; i < 8; ++i)
    elements[i] =
        lanes[(4 * i + host->lane % 8 / 2) * kExchangeWords + host->lane / 8] >> host->lane % 2 * 16;
}

inline unsigned long long make_smem_descriptor(unsigned long long layout, unsigned start) {
  return layout | start / 16;
}

template <class Element>
void read_operand(unsigned long long operand, unsigned row, float (&values)[32 / Element::kBytes]) {
  constexpr int kPerWord = 4 / Element::kBytes;
  const auto field = [&](int bit) { return static_cast<unsigned>(operand >> bit & 0x3fff) * 16; };
  const unsigned start = field(0) + row / 8 * field(32);
  for (unsigned half = 0; half < 2; ++half) {
    const unsigned offset = operand >> 62 == 1 ? swizzled(start + row % 8 * 128 + half * 16)
                                               : start + row % 8 * 16 + half * field(16);
    const auto* words = reinterpret_cast<const unsigned*>(host->shared(offset, 16));
    for (int i = 0; i < 4 * kPerWord; ++i)
      values[half * 4 * kPerWord + i] = Element::unpack(words[i / kPerWord], i % kPerWord);
  }
}

template <class Left, class Right, class Sum, int Count>
void start_wgmma(Sum (&acc)[Count], unsigned long long a, unsigned long long b, bool add) {
  const unsigned lane = host->lane;
  const unsigned row = threadIdx.x / 32 % 4 * 16 + lane / 4;
  defer(Queue::Wgmma, [=, &acc] {
    constexpr int kDepth = 32 / Left::kBytes;
    float left[2][kDepth];
    for (int half = 0; half < 2; ++half) read_operand<Left>(a, row + 8 * half, left[half]);
    for (int column = 0; column < Count / 2; ++column) {
      float right[kDepth];
      read_operand<Right>(b, column / 2 * 8 + lane % 4 * 2 + column % 2, right);
      for (int half = 0; half < 2; ++half) {
        Sum& value = acc[column / 2 * 4 + half * 2 + column % 2];
        if (!add) value = 0;
        for (int i = 0; i < kDepth; ++i) value += static_cast<Sum>(left[half][i] * right[i]);
      }
    }
  });
}

template <class Element, class A>
void wgmma_rs(Element, float (&acc)[32], const A& a, unsigned long long b) {
  const unsigned lane = host->lane;
  const unsigned* quad = host->exchange(&a, 16) + lane / 4 * 4 * kExchangeWords;
  unsigned pairs[2][8];
  for (int i = 0; i < 16; ++i) pairs[i / 8][i % 8] = quad[i % 4 * kExchangeWords + i % 8 / 4 * 2 + i / 8];
  defer(Queue::Wgmma, [=, &acc] {
    for (unsigned k = 0; k < 16; ++k) {
      for (unsigned i = 0; i < 16; ++i) {
        const unsigned offset = swizzled((b & 0x3fff) * 16 + k * 128 + i / 2 * 16 + lane % 4 * 4);
        const unsigned both = *reinterpret_cast<const unsigned*>(host->shared(offset, 4));
        const float weight = Element::unpack(pairs[i % 2][k / 2], k % 2);
        for (int half = 0; half < 2; ++half) acc[2 * i + half] += weight * Element::unpack(both, half);
      }
    }
  });
}

inline void wgmma_fence() {}
inline void wgmma_commit() { host->commit(Queue::Wgmma); }

template <int Pending>
void wgmma_wait() {
  host->finish(Queue::Wgmma, Pending);
  syncwarp();
}

}  // namespace kf

#endif
