#pragma once

#include <cstdint>
#include <string>

namespace kernfit {

/// A board: its hard limits, and the rates that the cost model needs. Sizes are in bytes unless named
/// otherwise. The defaults are the limits that all architectures share.
struct Target {
  std::string name;
  std::string description;
  /// The compute capability without its dot: 86 for sm_86.
  std::int64_t arch = 0;
  /// The CUDA release that the board uses, numbered as the driver does: 12060 for 12.6.
  std::int64_t cuda = 0;

  std::int64_t sm_count = 0;
  std::int64_t clock_mhz = 0;
  std::int64_t memory_mib = 0;
  std::int64_t l2_kib = 0;
  std::int64_t bandwidth_mb_s = 0;
  /// FP32 multiply-adds of one SM in one cycle.
  std::int64_t fp32_lanes = 0;
  /// Dense FP16 multiply-adds, accumulated in FP32, of one SM's tensor cores in one cycle.
  std::int64_t tensor_lanes = 0;

  std::int64_t threads_per_block = 1024;
  std::int64_t threads_per_sm = 0;
  std::int64_t blocks_per_sm = 0;
  std::int64_t block_dim_z = 64;
  std::int64_t grid_dim_x = 2147483647;
  std::int64_t grid_dim_yz = 65535;
  std::int64_t registers_per_thread = 255;
  std::int64_t registers_per_block = 65536;
  std::int64_t registers_per_sm = 65536;
  /// What a block gets without opting in, and all that it may declare statically.
  std::int64_t default_shared = 49152;
  /// What a block gets after opting in.
  std::int64_t shared_per_block = 49152;
  std::int64_t shared_per_sm = 0;
  /// What the driver keeps of an SM's shared memory for each block.
  std::int64_t reserved_shared = 0;
  std::int64_t constant_memory = 65536;
  std::int64_t stack_per_thread = 524288;
  std::int64_t parameter_bytes = 4096;
  /// The most blocks in a cluster without opting in to a non-portable size; 0 where there are no clusters.
  std::int64_t cluster_blocks = 0;
};

}  // namespace kernfit
