#pragma once

// The workload keys that convolutions and pooling share.

#include "kernels/gemm/window.h"
#include "kernels/ops/workload_keys.h"

namespace kernfit {

/// The keys that parse_window reads, then `others`.
std::vector<std::string> window_keys(std::vector<std::string> others);

// These throw InputError naming the key at fault.
Window parse_window(const WorkloadKeys& keys);
void require_ranges(const Window& window);
void require_fit(const Window& window);

/// The keys from `r` on.
std::string window_text(const Window& window);
/// Such as "3x3 s2 p1".
std::string window_label(const Window& window);

/// The places of a window along one axis; less than 1 if there is none. With `ceil`, a last window that
/// overhangs the padding counts, unless it starts beyond the input.
std::int64_t window_positions(std::int64_t size, std::int64_t span, std::int64_t stride,
                              std::int64_t pad_before, std::int64_t pad_after, bool ceil);

/// `2`, or `2x1` where the two differ.
std::string pair_text(std::int64_t y, std::int64_t x);

}  // namespace kernfit
