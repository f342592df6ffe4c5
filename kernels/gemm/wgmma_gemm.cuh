#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/gemm/row_norm.cuh"
#include "kernels/gemm/split_k.cuh"
#include "kernels/gemm/wgmma_pipelines.cuh"

namespace kf {

// A persistent, warp-specialised GEMM for Hopper. The last warpgroup is the producer: a warp each loads A and
// B through TMA, and two store the output. The other warpgroups are one consumer, or two ping-pong consumers
// that take tiles in turn, so that one's epilogue hides behind the other's MMAs.
//
// It computes the transposed tile, with B as wgmma's left operand. A tile's M can then be any multiple of 8,
// which divides layers evenly among SMs, and a thread needs only two values of the bias.
template <class P>
struct WgmmaGemm {
  unsigned thread_;
  const TensorMap* a_;
  const char* b_;
  const char* bias_;
  const TensorMap* residual_;
  const TensorMap* output_;
  // Where A is a concat.
  const TensorMap* second_;

  KF_DEVICE void run(typename P::Sizes sizes, unsigned cluster, unsigned rank, bool backwards = false) const {
    // From a shuffle, the compiler knows that it is the same in all lanes.
    const unsigned warp = shfl(thread_ / 32, 0);
    const Cta cta{static_cast<unsigned>(sizes.tiles), cluster, rank, backwards};
    if (warp >= kConsumerWarps) {
      if (warp == kConsumerWarps && elect_one()) prefetch_tensormap(a_);
      if (Tile::is_second(P::kLoads * P::kSplits - 1) && warp == kConsumerWarps + 3 && elect_one())
        prefetch_tensormap(second_);
      Memory::init(warp - kConsumerWarps, thread_ % 32);
    }
    if (kClustered) cluster_arrive();
    __syncthreads();  // The barriers are set up.
    // Split-K could wait until they send, but racecheck hangs unless all of a CTA's threads wait together.
    if (kClustered) cluster_wait();

    if (warp >= kConsumerWarps) {
      if (P::kConsumerRegisters > 0) setmaxnreg_dec<P::kProducerRegisters>();
      if (elect_one()) produce(cta, warp - kConsumerWarps);
    } else {
      if (P::kConsumerRegisters > 0) setmaxnreg_inc<max(P::kConsumerRegisters, 24)>();
      griddep_wait();
      consume(cta, warp);
    }
  }

 private:
  using Element = typename P::Element;
  using Sum = typename P::Sum;
  using Memory = WgmmaMemory<P>;
  using Tile = typename Memory::Tile;
  using PipelineA = typename Memory::PipelineA;
  using PipelineB = typename Memory::PipelineB;
  using Outputs = typename Memory::Outputs;

  static constexpr unsigned kConsumerWarps = 4 * P::kConsumers * P::kWarpgroups;
  static constexpr bool kClustered = P::kClusterM * P::kClusterN * P::kSplits > 1;
  // A thread has four accumulators for every 8 rows: two adjacent rows of one column, and of the column 8 on.
  // For an output of bytes, B is packed such that the two columns are adjacent.
  static constexpr bool kStoresBytes = Element::kBytes == 1;
  static constexpr int kAccumulators = P::kTileM / 2;
  // Each CTA of split-K finishes some of the rows.
  static constexpr int kOwnAccumulators = kAccumulators / P::kSplits;

  struct Columns {
    float bias[2];
    float scale[2];
  };

  struct Cta {
    // Of all clusters.
    unsigned tiles;
    unsigned cluster;
    unsigned rank;
    bool backwards;

    KF_DEVICE unsigned rounds() const { return (tiles - 1 - cluster) / P::kClusters + 1; }
    KF_DEVICE unsigned split() const { return rank % P::kSplits; }
    KF_DEVICE Tile tile(unsigned round) const {
      const unsigned row = (round * P::kClusters + cluster) / P::kTilesN;
      return Tile((backwards ? tiles / P::kTilesN - 1 - row : row) * P::kClusterM +
                  rank / P::kClusterN % P::kClusterM);
    }
    KF_DEVICE unsigned panel(unsigned round) const {
      return (round * P::kClusters + cluster) % P::kTilesN * P::kClusterN + rank % P::kClusterN;
    }
    KF_DEVICE unsigned first_n(unsigned slab) const {
      return (panel(slab / Memory::kSlabs) * Memory::kSlabs + slab % Memory::kSlabs) * 64;
    }
  };

  KF_DEVICE void produce(Cta cta, unsigned producer) const {
    // B is constant, so it arrives while the layer before still runs.
    if (producer == 1) return load_b(cta);
    if (producer >= 2) prefetch_tensormap(output_);
    griddep_wait();
    griddep_launch_dependents();
    producer == 0 ? load_a(cta) : store_outputs(cta, producer - 2);
  }

  KF_DEVICE void load_a(Cta cta) const {
    PipelineA pipeline(cta.rank, 0);
#pragma unroll 1
    for (unsigned round = 0; round < cta.rounds(); ++round) {
      const Tile tile = cta.tile(round);
#pragma unroll 1
      for (int load = 0; load < P::kLoads; ++load) {
        pipeline.fill(P::kLoadBytesA, [&](TmaDestination destination) {
          const int number = cta.split() * P::kLoads + load;
          tile.template load<PipelineA::kMulticast>(destination, Tile::is_second(number) ? second_ : a_,
                                                    number);
        });
      }
    }
    pipeline.drain();
  }

  KF_DEVICE void load_b(Cta cta) const {
    PipelineB pipeline(cta.rank, 0);
#pragma unroll 1
    for (unsigned round = 0; round < (P::kResidentB ? 1 : cta.rounds()); ++round) {
      const char* from =
          b_ + (cta.panel(round) * P::kSplits + cta.split()) * (1ull * Memory::kSteps * P::kStageBytesB);
#pragma unroll 1
      for (int step = 0; step < Memory::kSteps; ++step, from += P::kStageBytesB) {
        pipeline.fill(P::kStageBytesB, [&](TmaDestination destination) {
          P::kPackedBySlab ? load_slabs(destination, cta.panel(round), cta.split() * Memory::kSteps + step)
                           : cp_async_bulk<PipelineB::kMulticast>(destination, from, P::kStageBytesB);
        });
      }
    }
    pipeline.drain();
  }

  // B lies as [slab, tap, chunk] whatever the tiling, so that a layer's kernels share it. Slabs past the last
  // repeat that one, and the store drops them.
  KF_DEVICE void load_slabs(TmaDestination destination, unsigned panel, unsigned step) const {
    constexpr int kSlabBytes = P::kStageBytesB / Memory::kSlabs;
    const unsigned within = step % Tile::kTaps * P::kLoads + step / Tile::kTaps;
#pragma unroll
    for (int i = 0; i < Memory::kSlabs; ++i, destination.to += kSlabBytes) {
      const unsigned slab = min(static_cast<int>(panel) * Memory::kSlabs + i, (P::kN - 1) / 64);
      cp_async_bulk<PipelineB::kMulticast>(
          destination, b_ + 1ull * (slab * (P::kSplits * Memory::kSteps) + within) * kSlabBytes, kSlabBytes);
    }
  }

  KF_DEVICE void store_outputs(Cta cta, unsigned storer) const {
    // A stage always has the same storer.
    constexpr unsigned kStorers = P::kOutputStages % 2 == 0 ? 2 : 1;
    if (storer >= kStorers) return;
    const unsigned slabs = cta.rounds() * Memory::kSlabs;
    const auto coord_of = [&](unsigned slab) {
      return cta.tile(slab / Memory::kSlabs).output(cta.first_n(slab), cta.split() * 2 * kOwnAccumulators);
    };
    const auto make_ready = [&](unsigned slab) {
      if (slab >= slabs) return;
      if (!P::kResidual) return mbarrier_arrive(Outputs::ready(slab));
      mbarrier_arrive_expect_tx(Outputs::ready(slab), P::kOutputBytes);
      tma_load<false>({Outputs::stage(slab), Outputs::ready(slab), 0}, residual_, coord_of(slab));
    };
#pragma unroll 1
    for (unsigned slab = storer; slab < P::kOutputStages; slab += kStorers) make_ready(slab);
#pragma unroll 1
    for (unsigned slab = storer; slab < slabs; slab += kStorers) {
      const TmaCoord coord = coord_of(slab);
      mbarrier_wait(Outputs::written(slab), Outputs::parity(slab));  // The results are there.
      tma_store(output_, coord, Outputs::stage(slab));
      make_ready(slab + P::kOutputStages);
    }
  }

  KF_DEVICE void consume(Cta cta, unsigned warp) const {
    const unsigned consumer = warp / 4 / P::kWarpgroups;
    const unsigned warpgroup = warp / 4 % P::kWarpgroups;
    const Requantization<P> requantization(bias_);
#pragma unroll 1
    for (unsigned round = consumer; round < cta.rounds(); round += P::kConsumers) {
      const unsigned first_slab = round * Memory::kSlabs + warpgroup;
      Columns columns[P::kOwnSlabs];
#pragma unroll
      for (int own = 0; own < P::kOwnSlabs; ++own)
        columns[own] = load_columns(cta.first_n(first_slab + own * P::kWarpgroups) + warp % 4 * 16);
      Sum acc[P::kOwnSlabs][kAccumulators];
      main_loop(cta.rank, round, warpgroup, acc);
      if (P::kRowNorm) normalize(round, acc);
      if (P::kSplits > 1) reduce_split_k(cta.split(), acc);
#pragma unroll
      for (int own = 0; own < P::kOwnSlabs; ++own)
        write_slab(first_slab + own * P::kWarpgroups, acc[own], columns[own], requantization);
    }
  }

  KF_DEVICE Columns load_columns(unsigned first) const {
    Columns columns;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const unsigned column =
          first + (kStoresBytes ? thread_ % 32 / 4 * 2 + half : half * 8 + thread_ % 32 / 4);
      const bool exists = P::kTilesFitN || column < P::kN;
      const char* address = element_at<F32>(bias_, column);
      to_floats<F32>(load_or_zero<4>(address + 4 * Requantization<P>::kBiases,
                                     (P::kEarlyBias || P::kLateBias || P::kScaled) && exists),
                     columns.bias + half);
      to_floats<F32>(load_or_zero<4>(address + 4 * Requantization<P>::kScales, P::kScaled && exists),
                     columns.scale + half);
    }
    return columns;
  }

  // A step's MMAs run on while the next step's are issued, so its stages are released a step late.
  KF_DEVICE void main_loop(unsigned rank, unsigned round, unsigned warpgroup,
                           Sum (&acc)[P::kOwnSlabs][kAccumulators]) const {
    const unsigned lane = thread_ % 32;
    PipelineA a(rank, round * P::kLoads);
    PipelineB b(rank, P::kResidentB ? 0 : round * Memory::kSteps);
    PipelineA used_a = a;
    PipelineB used_b = b;
    RowNorm<P, 128 * P::kWarpgroups, 128> norm(thread_ % (128 * P::kWarpgroups));
    if (P::kConsumers > 1 && round > 0)
      mbarrier_wait(order_barrier(round), (round - 1) / P::kConsumers % 2);  // It is our turn.
#pragma unroll 1
    for (int load = 0; load < P::kLoads; ++load) {
      a.wait_full();
#pragma unroll 1
      for (unsigned tap = 0; tap < Tile::kTaps; ++tap) {
        b.wait_full();
        start_step(b.stage() + warpgroup * 64 * Memory::kRowBytesB, a.stage() + Tile::shift(tap) * 128,
                   load > 0 || tap > 0, acc);
        if (load > 0 || tap > 0) {
          wgmma_wait<1>();
          used_b.release(lane);
          if (tap == 0) used_a.release(lane);
        }
        used_b = b;
        b.advance();
      }
      if (P::kRowNorm) {
        norm.add([&](unsigned row, unsigned byte) { return a.stage() + row * 128 + (byte ^ row % 8 * 16); });
        syncwarp();
      }
      used_a = a;
      a.advance();
    }
    if (P::kConsumers > 1 && lane == 0) mbarrier_arrive(order_barrier(round + 1));
    if (P::kRowNorm) {
      norm.publish(Memory::row_factors(round));
      mbarrier_arrive(Memory::row_barrier(round));
    }
    wgmma_wait<0>();
    used_b.release(lane);
    used_a.release(lane);
#pragma unroll
    for (int i = 0; i < P::kOwnSlabs * kAccumulators; ++i)
      fence_operand(acc[i / kAccumulators][i % kAccumulators]);
  }

  static KF_DEVICE SharedOffset order_barrier(unsigned round) {
    return Memory::kOrderBarriers + 8 * (round % P::kConsumers);
  }

  static KF_DEVICE void start_step(SharedOffset b, SharedOffset a, bool add,
                                   Sum (&acc)[P::kOwnSlabs][kAccumulators]) {
    const unsigned long long left = make_smem_descriptor(blocked_rows(Memory::kRowBytesB), b);
    const unsigned long long right = make_smem_descriptor(kSwizzledRows, a);
    wgmma_fence();
#pragma unroll
    for (int depth = 0; depth < P::kDepth; ++depth) {
#pragma unroll
      for (int own = 0; own < P::kOwnSlabs; ++own) {
        const int skipped = own * P::kWarpgroups * 64 * Memory::kRowBytesB + depth * 256;
        P::wgmma(acc[own], left + skipped / 16, right + depth * 2, add || depth > 0);
      }
    }
    wgmma_commit();
  }

  KF_DEVICE void normalize(unsigned round, Sum (&acc)[P::kOwnSlabs][kAccumulators]) const {
    mbarrier_wait(Memory::row_barrier(round), round / P::kConsumers % 2);  // The factors are there.
#pragma unroll
    for (int i = 0; i < kAccumulators; i += 4) {
      float factors[2];
      to_floats<F32>(load_shared<8>(Memory::row_factors(round) + 8 * (i + thread_ % 4)), factors);
#pragma unroll
      for (int j = 0; j < 4 * P::kOwnSlabs; ++j) acc[j / 4][i + j % 4] *= factors[j % 2];
    }
  }

  // Leaves the totals of this CTA's rows at the front. The order of addition is fixed.
  KF_DEVICE void reduce_split_k(unsigned split, Sum (&acc)[P::kOwnSlabs][kAccumulators]) const {
    const auto place = [&](unsigned from, int own, int i) {
      return P::kPartialsOffset +
             ((from * P::kOwnSlabs + own) * kOwnAccumulators + i) * (4 * 128 * P::kWarpgroups) + thread_ * 16;
    };
#pragma unroll
    for (int own = 0; own < P::kOwnSlabs; ++own) {
#pragma unroll
      for (int i = 0; i < kAccumulators; i += 4) {
        const SharedOffset to = place(split, own, i % kOwnAccumulators);
        const Bits<16> part = {{bits_of(acc[own][i]), bits_of(acc[own][i + 1]), bits_of(acc[own][i + 2]),
                                bits_of(acc[own][i + 3])}};
        // The cluster's network is several times slower than a CTA's own shared memory.
        i / kOwnAccumulators == split ? store_shared(to, part)
                                      : st_async(i / kOwnAccumulators, to, part, P::kPartialsBarrier);
      }
    }
    mbarrier_wait(P::kPartialsBarrier, 0);  // The parts are there.
#pragma unroll
    for (int own = 0; own < P::kOwnSlabs; ++own) {
#pragma unroll
      for (int i = 0; i < kOwnAccumulators; i += 4) {
#pragma unroll
        for (int from = 0; from < P::kSplits; ++from) {
          const Bits<16> part = load_shared<16>(place(from, own, i));
#pragma unroll
          for (int j = 0; j < 4; ++j)
            acc[own][i + j] =
                from == 0 ? sum_of(part.word[j], Sum()) : acc[own][i + j] + sum_of(part.word[j], Sum());
        }
      }
    }
  }

  static KF_DEVICE unsigned bits_of(float sum) { return __float_as_uint(sum); }
  static KF_DEVICE unsigned bits_of(int sum) { return sum; }
  static KF_DEVICE float sum_of(unsigned bits, float) { return __uint_as_float(bits); }
  static KF_DEVICE int sum_of(unsigned bits, int) { return bits; }

  // Transposes back, 2 KiB at a time: 16 rows of halves, or 32 of bytes. A stage has room for a whole last
  // group. Two bytes of a row move as one half.
  KF_DEVICE void write_slab(unsigned slab, const Sum (&acc)[kAccumulators], const Columns& columns,
                            const Requantization<P>& requantization) const {
    const unsigned lane = thread_ % 32;
    const unsigned warp = thread_ / 32 % 4;
    const SharedOffset first =
        Outputs::stage(slab) +
        (kStoresBytes ? lane * 64 + (warp ^ lane / 2 % 4) * 16
                      : (lane / 16 * 8 + lane % 8) * 128 + ((warp * 2 + lane / 8 % 2) ^ lane % 8) * 16);
    mbarrier_wait(Outputs::ready(slab), Outputs::parity(slab));  // The stage is ours.
    constexpr int kValues = 16 / Element::kBytes;
    constexpr int kGroups = ceil_div(kOwnAccumulators, kValues);
    Bits<16> residual = {};
    if (P::kResidual) residual = ldmatrix_trans(first);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      float values[kValues];
      to_floats<typename P::Residual>(residual, values);
      if (P::kResidual && group + 1 < kGroups) residual = ldmatrix_trans(first + (group + 1) * 2048);
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        const int own = group * kValues + (kStoresBytes ? i / 4 * 4 + i % 2 * 2 + i / 2 % 2 : i);
        const float bias = columns.bias[own / 2 % 2];
        const float sum = acc[own < kOwnAccumulators ? own : group * kValues + own % 4];
        values[i] = requantization.epilogue(P::kScaled      ? fmaf(sum, columns.scale[own / 2 % 2], bias)
                                            : P::kEarlyBias ? sum + bias
                                                            : sum,
                                            bias, values[i]);
      }
      stmatrix_trans(first + group * 2048, requantization.template pack<kValues>(values));
    }
    fence_proxy_async();
    mbarrier_arrive(Outputs::written(slab));
  }
};

}  // namespace kf
