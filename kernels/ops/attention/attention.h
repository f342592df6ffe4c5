#pragma once

#include <cmath>

#include "kernels/ops/operation.h"

namespace kernfit {

/// softmax(Q K' * scale) V for each of `h` heads of `b` images: `s` queries on `kv` keys, all `d` deep.
struct Attention {
  static constexpr std::int64_t kLargestDepth = 256;

  /// In elements.
  struct Strides {
    std::int64_t batch = 0;
    std::int64_t head = 0;
    std::int64_t row = 0;
    /// From the queries to the keys, and from those to the values, where all three are one tensor.
    std::int64_t part = 0;
  };

  std::int64_t b = 1;
  std::int64_t h = 1;
  std::int64_t s = 1;
  std::int64_t kv = 1;
  std::int64_t d = 1;
  float scale = 1;
  /// The order of the axes in memory, such as "bhsd". With a 3, as in "bs3hd", the inputs are one tensor. The
  /// output has the same order, without the 3.
  std::string layout = "bhsd";
  DType dtype = DType::F32;

  /// Beyond these, no inputs would show whether a kernel is right.
  static bool takes_scale(double scale) { return std::abs(scale) >= 1e-6 && std::abs(scale) <= 1e3; }

  [[nodiscard]] bool is_packed() const { return layout.find('3') != std::string::npos; }
  /// The buffer that holds "query", "key" or "value".
  [[nodiscard]] std::string buffer_of(std::string_view part) const {
    return std::string(is_packed() ? "qkv" : part);
  }
  [[nodiscard]] Strides query_strides() const;
  [[nodiscard]] Strides key_strides() const;
  [[nodiscard]] Strides output_strides() const;
};

// These throw InputError naming the key at fault.
OperationPtr make_attention(Attention attention);
OperationPtr parse_attention(std::string_view text);

/// The sizes and the strides, which the routines and the reference read.
std::vector<Routine::Constant> attention_constants(const Attention& attention);

/// The element type, and the scale times log2(e) for exp2, which every routine takes.
std::string attention_members(const Attention& attention);

/// `mma` and `simt`, which differ only in their core, and `wgmma`.
std::vector<Family> attention_families(const Attention& attention);

/// The last of those.
Family wgmma_attention_family(const Attention& attention);

}  // namespace kernfit
