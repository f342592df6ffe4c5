#pragma once

#include "model/graph/tasks.h"

namespace kernfit {

/// Part `index` of `count`, from 1.
struct Shard {
  std::int64_t index = 1;
  std::int64_t count = 1;
};

/// Reads text such as "2/8". Throws InputError.
Shard parse_shard(std::string_view text);

/// The shard's tasks, in their order. Every task is in exactly one shard, whatever order they were named in.
std::vector<Task> tasks_of(const Shard& shard, const std::vector<Task>& tasks);

}  // namespace kernfit
