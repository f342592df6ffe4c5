#pragma once

// Which of a binary's images a board's driver loads.

#include <optional>
#include <span>

#include "kernfit/target.h"
#include "kernfit/verdict.h"

namespace kernfit {

/// What an image was compiled for, as nvcc's `code=` spells it: sm_90a is machine code, and compute_75 PTX.
struct CodeTarget {
  std::int64_t arch = 0;
  /// "a" for code that only this architecture runs, "f" for code that only its family runs, or empty.
  std::string suffix;
  bool is_ptx = false;

  /// Nothing for another text.
  static std::optional<CodeTarget> parse(std::string_view name);

  [[nodiscard]] std::string name() const;
  /// "90a".
  [[nodiscard]] std::string number() const;
  [[nodiscard]] bool runs_on(std::int64_t board_arch) const;

  auto operator<=>(const CodeTarget&) const = default;
};

/// The driver prefers machine code to PTX, and then the latest architecture. Nothing where none runs.
std::optional<std::size_t> choose_image(std::span<const CodeTarget> images, std::int64_t board_arch);

/// The finding where choose_image gives nothing.
Finding no_image(std::span<const CodeTarget> images, const Target& target);

// Nothing where the target's driver is new enough.

/// `toolkit` is the CUDA release that made the cubin, as in Target::cuda.
std::optional<Finding> cubin_too_new(std::int64_t toolkit, const Target& target);
/// `version` is that of the `.version` directive, numbered likewise: 8050 for 8.5.
std::optional<Finding> ptx_too_new(std::int64_t version, const Target& target);
std::optional<Finding> zstd_too_new(const Target& target);

}  // namespace kernfit
