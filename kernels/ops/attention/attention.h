#pragma once

#include <cmath>

#include "kernels/ops/operation.h"

namespace kernfit {

/// softmax(Q K' * scale + mask) V for each of `h` heads of `b` images: `s` queries on `kv` keys, all `d`
/// deep.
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
  /// The heads that share one head of keys and values.
  std::int64_t group = 1;

  /// The FP32 buffer "mask", which is added to the scores.
  enum class Bias {
    None,
    /// [b, kv].
    Padding,
    /// [bias_b, bias_h, s, kv], where image i takes i % bias_b, and bias_h is 1 or h.
    Full,
  };
  Bias bias = Bias::None;
  std::int64_t bias_b = 1;
  std::int64_t bias_h = 1;
  /// Whether query i sees only the keys up to i. It does not go with a full bias.
  bool causal = false;

  /// Where the tokens of all sequences together are images, in row-major order, and a sequence is a window of
  /// one after it has been rolled up and left.
  struct Windows {
    /// Each is a height, then a width.
    std::array<std::int64_t, 2> image{};
    std::array<std::int64_t, 2> window{};
    std::array<std::int64_t, 2> shift{};

    /// Where the windows' token of this number lies.
    [[nodiscard]] std::int64_t token(std::int64_t number) const;
  };
  std::optional<Windows> windows;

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
  /// Of four axes, with 1 for those that it does not have.
  [[nodiscard]] std::vector<std::int64_t> mask_shape() const;
  [[nodiscard]] Strides mask_strides() const;
  /// The buffer's name, or empty.
  [[nodiscard]] std::string_view mask_buffer() const { return bias == Bias::None ? "" : "mask"; }
  /// The share of the keys that a tile of so many queries visits, in the mean.
  [[nodiscard]] double visited_share(std::int64_t rows) const;
  /// The bytes of the mask that such a tile reads, and the registers that each of a thread's scores takes.
  [[nodiscard]] double mask_bytes(std::int64_t rows) const;
  [[nodiscard]] double registers_a_score() const;
};

// These throw InputError naming the key at fault.
OperationPtr make_attention(Attention attention);
OperationPtr parse_attention(std::string_view text);

/// The sizes and the strides, which the routines and the reference read.
std::vector<Routine::Constant> attention_constants(const Attention& attention);

/// An Attention's sizes and strides as a run has them.
struct AttentionExtents {
  struct Strides {
    Extent batch;
    Extent head;
    Extent row;
  };

  AttentionExtents(const Attention& attention, const LoopForm& form);

  /// Gives the routine its sizes, and the constant that says whether the keys are always as many.
  void add_to(Routine& routine) const;

  Extent b;
  Extent s;
  Extent kv;
  Strides query;
  Strides key;
  Strides output;
  Strides mask;
};

/// The element type, the scale, and that times log2(e) for exp2, which every routine takes.
std::string attention_members(const Attention& attention);

/// `mma`, `simt` and `volta`, which differ only in their core, then `wgmma`, `wgmma_overlap` and
/// `wgmma_split`.
std::vector<Family> attention_families(const Attention& attention);

/// The last three.
Family wgmma_attention_family(const Attention& attention, bool overlaps);
Family split_attention_family(const Attention& attention);

bool tma_can_load(const Attention& shape);
/// What their routines share: the tensor maps and the instruction, for tiles of so many queries.
Routine wgmma_attention_routine(const Attention& shape, const LoopForm& form, std::int64_t queries);

}  // namespace kernfit
