#pragma once

#include "kernels/gemm/output.cuh"
#include "kernels/gemm/split_k.cuh"
#include "kernels/gemm/wgmma_pipelines.cuh"

namespace kf {

// A convolution or a matrix product on Hopper, in blocks that take tile after tile. The last warpgroup moves
// data: a warp each for inputs and weights, and two for outputs. The others multiply, in one team, or in two
// that take tiles in turn, so that one's epilogue hides behind the other's products.
//
// The weights are the left operand. A tile's pixels can then be any multiple of 8, which divides layers
// evenly among SMs, and a thread needs only two values of the bias.
template <class P>
class WgmmaGemm {
 public:
  KF_DEVICE WgmmaGemm(unsigned thread, const TensorMap* input, const char* weights, const char* bias,
                      const TensorMap* residual, const TensorMap* output)
      : thread_(thread),
        input_(input),
        weights_(weights),
        bias_(bias),
        residual_(residual),
        output_(output) {}

  KF_DEVICE void run(unsigned cluster, unsigned rank) const {
    // From a shuffle, the compiler knows that it is the same in all lanes.
    const unsigned warp = shfl(thread_ / 32, 0);
    const Block block{cluster, rank};
    if (warp >= kMultiplyingWarps) {
      if (warp == kMultiplyingWarps && elect_one()) prefetch_tensormap(input_);
      Memory::init(warp - kMultiplyingWarps, thread_ % 32);
    }
    if (kHasPeers) cluster_arrive();
    __syncthreads();  // The barriers are set up.
    // Splits could wait until they send, but racecheck hangs unless all of a block's threads wait together.
    if (kHasPeers) cluster_wait();

    if (warp >= kMultiplyingWarps) {
      if (P::kRegisters > 0) setmaxnreg_dec<P::kMoverRegisters>();
      if (elect_one()) move(block, warp - kMultiplyingWarps);
    } else {
      if (P::kRegisters > 0) setmaxnreg_inc<max(P::kRegisters, 24)>();
      griddep_wait();
      compute(block, warp);
    }
  }

 private:
  using Element = typename P::Element;
  using Memory = WgmmaMemory<P>;
  using Tile = typename Memory::Tile;
  using Inputs = typename Memory::Inputs;
  using Weights = typename Memory::Weights;
  using Outputs = typename Memory::Outputs;

  static constexpr unsigned kMultiplyingWarps = 4 * P::kTeams * P::kWarpgroups;
  static constexpr bool kHasPeers = P::kRowPeers * P::kColumnPeers * P::kSplits > 1;
  // A thread has four sums for every 8 pixels: two adjacent pixels of one channel, and of the channel 8 on.
  static constexpr int kSums = P::kTilePixels / 2;
  // Each of the blocks that split the terms finishes some of the pixels.
  static constexpr int kOwnSums = kSums / P::kSplits;

  struct Block {
    unsigned cluster;
    unsigned rank;

    KF_DEVICE unsigned rounds() const { return (P::kTiles - 1 - cluster) / P::kClusters + 1; }
    KF_DEVICE unsigned split() const { return rank % P::kSplits; }
    KF_DEVICE Tile tile(unsigned round) const {
      return Tile((round * P::kClusters + cluster) / P::kTilesAcross * P::kRowPeers +
                  rank / P::kColumnPeers % P::kRowPeers);
    }
    KF_DEVICE unsigned panel(unsigned round) const {
      return (round * P::kClusters + cluster) % P::kTilesAcross * P::kColumnPeers + rank % P::kColumnPeers;
    }
    KF_DEVICE unsigned first_channel(unsigned slab) const {
      return (panel(slab / Memory::kSlabs) * Memory::kSlabs + slab % Memory::kSlabs) * 64;
    }
  };

  KF_DEVICE void move(Block block, unsigned mover) const {
    // Weights are constant, so they arrive while the layer before still runs.
    if (mover == 1) return load_weights(block);
    if (mover >= 2) prefetch_tensormap(output_);
    griddep_wait();
    griddep_launch_dependents();
    mover == 0 ? load_inputs(block) : store_outputs(block, mover - 2);
  }

  KF_DEVICE void load_inputs(Block block) const {
    Inputs pipeline(block.rank, 0);
#pragma unroll 1
    for (unsigned round = 0; round < block.rounds(); ++round) {
      const Tile tile = block.tile(round);
#pragma unroll 1
      for (int load = 0; load < P::kLoads; ++load) {
        pipeline.fill(P::kInputBytes, [&](TmaDestination destination) {
          tile.template load<Inputs::kMulticast>(destination, input_, block.split() * P::kLoads + load);
        });
      }
    }
    pipeline.drain();
  }

  KF_DEVICE void load_weights(Block block) const {
    Weights pipeline(block.rank, 0);
#pragma unroll 1
    for (unsigned round = 0; round < (P::kResidentWeights ? 1 : block.rounds()); ++round) {
      const char* from = weights_ + (block.panel(round) * P::kSplits + block.split()) *
                                        (1ull * Memory::kSteps * Memory::kWeightBytes);
#pragma unroll 1
      for (int step = 0; step < Memory::kSteps; ++step, from += Memory::kWeightBytes) {
        pipeline.fill(Memory::kWeightBytes, [&](TmaDestination destination) {
          cp_async_bulk<Weights::kMulticast>(destination, from, Memory::kWeightBytes);
        });
      }
    }
    pipeline.drain();
  }

  KF_DEVICE void store_outputs(Block block, unsigned storer) const {
    // A slot always has the same storer.
    constexpr unsigned kStorers = P::kOutputSlots % 2 == 0 ? 2 : 1;
    if (storer >= kStorers) return;
    const unsigned slabs = block.rounds() * Memory::kSlabs;
    const auto coord_of = [&](unsigned slab) {
      return block.tile(slab / Memory::kSlabs)
          .output(block.first_channel(slab), block.split() * 2 * kOwnSums);
    };
    const auto make_ready = [&](unsigned slab) {
      if (slab >= slabs) return;
      if (!P::kResidual) return mbarrier_arrive(Outputs::ready(slab));
      mbarrier_arrive_expect_tx(Outputs::ready(slab), P::kOutputBytes);
      tma_load<false>({Outputs::slot(slab), Outputs::ready(slab), 0}, residual_, coord_of(slab));
    };
#pragma unroll 1
    for (unsigned slab = storer; slab < P::kOutputSlots; slab += kStorers) make_ready(slab);
#pragma unroll 1
    for (unsigned slab = storer; slab < slabs; slab += kStorers) {
      const TmaCoord coord = coord_of(slab);
      mbarrier_wait(Outputs::written(slab), Outputs::parity(slab));  // The results are there.
      tma_store(output_, coord, Outputs::slot(slab));
      make_ready(slab + P::kOutputSlots);
    }
  }

  KF_DEVICE void compute(Block block, unsigned warp) const {
    const unsigned team = warp / 4 / P::kWarpgroups;
    const unsigned warpgroup = warp / 4 % P::kWarpgroups;
#pragma unroll 1
    for (unsigned round = team; round < block.rounds(); round += P::kTeams) {
      const unsigned first_slab = round * Memory::kSlabs + warpgroup;
      float bias[P::kOwnSlabs][2];
#pragma unroll
      for (int own = 0; own < P::kOwnSlabs; ++own) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const unsigned channel = block.first_channel(first_slab + own * P::kWarpgroups) + warp % 4 * 16 +
                                   half * 8 + thread_ % 32 / 4;
          const bool wanted = (P::kEarlyBias || P::kLateBias) && (P::kSlabsFit || channel < P::kColumns);
          to_floats<F32>(load_or_zero<4>(element_at<F32>(bias_, channel), wanted), bias[own] + half);
        }
      }
      float sums[P::kOwnSlabs][kSums];
      multiply(block.rank, round, warpgroup, sums);
      if (P::kSplits > 1) add_parts(block.split(), sums);
#pragma unroll
      for (int own = 0; own < P::kOwnSlabs; ++own)
        write_slab(first_slab + own * P::kWarpgroups, sums[own], bias[own]);
    }
  }

  // A step's products run on while the next step's are issued, so its slots are released a step late.
  KF_DEVICE void multiply(unsigned rank, unsigned round, unsigned warpgroup,
                          float (&sums)[P::kOwnSlabs][kSums]) const {
    const unsigned lane = thread_ % 32;
    Inputs inputs(rank, round * P::kLoads);
    Weights weights(rank, P::kResidentWeights ? 0 : round * Memory::kSteps);
    Inputs used_inputs = inputs;
    Weights used_weights = weights;
    if (P::kTeams > 1 && round > 0)
      mbarrier_wait(turn(round), (round - 1) / P::kTeams % 2);  // It is our turn.
#pragma unroll 1
    for (int load = 0; load < P::kLoads; ++load) {
      inputs.wait_full();  // The pixels are there.
#pragma unroll 1
      for (unsigned tap = 0; tap < Tile::kTaps; ++tap) {
        weights.wait_full();  // The weights are there.
        start_step(weights.stage() + warpgroup * 64 * Memory::kWeightRowBytes,
                   inputs.stage() + Tile::shift(tap) * 128, load > 0 || tap > 0, sums);
        if (load > 0 || tap > 0) {
          wgmma_wait<1>();
          used_weights.release(lane);
          if (tap == 0) used_inputs.release(lane);
        }
        used_weights = weights;
        weights.advance();
      }
      used_inputs = inputs;
      inputs.advance();
    }
    if (P::kTeams > 1 && lane == 0) mbarrier_arrive(turn(round + 1));
    wgmma_wait<0>();
    used_weights.release(lane);
    used_inputs.release(lane);
#pragma unroll
    for (int i = 0; i < P::kOwnSlabs * kSums; ++i) fence_operand(sums[i / kSums][i % kSums]);
  }

  static KF_DEVICE SharedOffset turn(unsigned round) { return Memory::kTurns + 8 * (round % P::kTeams); }

  static KF_DEVICE void start_step(SharedOffset weights, SharedOffset pixels, bool add,
                                   float (&sums)[P::kOwnSlabs][kSums]) {
    const unsigned long long left = make_smem_descriptor(blocked_rows(Memory::kWeightRowBytes), weights);
    const unsigned long long right = make_smem_descriptor(kSwizzledRows, pixels);
    wgmma_fence();
#pragma unroll
    for (int depth = 0; depth < P::kDepth; ++depth) {
#pragma unroll
      for (int own = 0; own < P::kOwnSlabs; ++own) {
        const int skipped = own * P::kWarpgroups * 64 * Memory::kWeightRowBytes + depth * 256;
        P::multiply(sums[own], left + skipped / 16, right + depth * 2, add || depth > 0);
      }
    }
    wgmma_commit();
  }

  // Leaves the whole sums of this block's pixels at the front. The order of addition is fixed.
  KF_DEVICE void add_parts(unsigned split, float (&sums)[P::kOwnSlabs][kSums]) const {
    const auto place = [&](unsigned from, int own, int i) {
      return Memory::kParts + ((from * P::kOwnSlabs + own) * kOwnSums + i) * (4 * 128 * P::kWarpgroups) +
             thread_ * 16;
    };
#pragma unroll
    for (int own = 0; own < P::kOwnSlabs; ++own) {
#pragma unroll
      for (int i = 0; i < kSums; i += 4)
        st_async(i / kOwnSums, place(split, own, i % kOwnSums), from_floats<F32, 4>(sums[own] + i),
                 Memory::kPartsArrived);
    }
    mbarrier_wait(Memory::kPartsArrived, 0);  // The parts are there.
#pragma unroll
    for (int own = 0; own < P::kOwnSlabs; ++own) {
#pragma unroll
      for (int i = 0; i < kOwnSums; i += 4) {
        to_floats<F32>(load_shared<16>(place(0, own, i)), sums[own] + i);
#pragma unroll
        for (int from = 1; from < P::kSplits; ++from)
          add_four(load_shared<16>(place(from, own, i)), sums[own] + i);
      }
    }
  }

  // Transposes to rows of pixels, 16 at a time. A slot has room for the last 8 twice.
  KF_DEVICE void write_slab(unsigned slab, const float (&sums)[kSums], const float (&bias)[2]) const {
    const unsigned lane = thread_ % 32;
    const SharedOffset first = Outputs::slot(slab) + (lane / 16 * 8 + lane % 8) * 128 +
                               ((thread_ / 32 % 4 * 2 + lane / 8 % 2) ^ lane % 8) * 16;
    mbarrier_wait(Outputs::ready(slab), Outputs::parity(slab));  // The slot is ours.
    constexpr int kGroups = ceil_div(kOwnSums, 8);
    Bits<16> residual = {};
    if (P::kResidual) residual = ldmatrix_trans(first);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      float values[8];
      to_floats<Element>(residual, values);
      if (P::kResidual && group + 1 < kGroups) residual = ldmatrix_trans(first + (group + 1) * 16 * 128);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float sum = sums[group * 8 + i < kOwnSums ? group * 8 + i : group * 8 + i - 4];
        values[i] = P::epilogue(P::kEarlyBias ? sum + bias[i / 2 % 2] : sum, bias[i / 2 % 2], values[i]);
      }
      stmatrix_trans(first + group * 16 * 128, from_floats<Element, 8>(values));
    }
    fence_proxy_async();
    mbarrier_arrive(Outputs::written(slab));
  }

  unsigned thread_;
  const TensorMap* input_;
  const char* weights_;
  const char* bias_;
  const TensorMap* residual_;
  const TensorMap* output_;
};

}  // namespace kf
