#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "tuner/tune/tune.h"

namespace kernfit {

Shard parse_shard(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const Shard shard = parts.size() == 2
                          ? Shard{parse_integer(parts[0]).value_or(0), parse_integer(parts[1]).value_or(0)}
                          : Shard{0, 0};
  if (shard.index >= 1 && shard.index <= shard.count) return shard;
  throw input_error("--shard takes K/N with K from 1 to N, such as 1/8, not '{}'", printable(text));
}

std::vector<Task> tasks_of(const Shard& shard, const std::vector<Task>& tasks) {
  // Dealt like cards from the heaviest down, so that each shard gets as many tasks, and some that matter.
  std::vector<std::size_t> order(tasks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    const Tunable& tunable = *tasks[i].operation;
    return std::pair(-static_cast<double>(tunable.flops()) * static_cast<double>(tasks[i].count),
                     tunable.workload());
  });
  std::vector<bool> dealt(tasks.size());
  for (std::size_t turn = 0; turn < order.size(); ++turn)
    dealt[order[turn]] = static_cast<std::int64_t>(turn) % shard.count == shard.index - 1;
  std::vector<Task> chosen;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (dealt[i]) chosen.push_back(tasks[i]);
  }
  return chosen;
}

}  // namespace kernfit
