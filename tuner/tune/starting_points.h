#pragma once

#include "core/space.h"
#include "tuner/log/record.h"

namespace kernfit {

/// The allowed configs that come nearest to other tuners' tilings of a convolution, in the order of `starts`.
/// A tiling has a block's threads along the output's channels, rows and columns (`threads_k`, `threads_p`,
/// `threads_q`), each thread's outputs along them (`thread_k`, `thread_p`, `thread_q`), and the length of
/// the reduction that a block stages at once (`terms`).
std::vector<Config> starting_configs(const std::vector<Start>& starts, const std::vector<Space>& spaces);

}  // namespace kernfit
