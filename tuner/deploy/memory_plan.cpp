#include "tuner/deploy/memory_plan.h"

#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <map>
#include <numeric>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

std::int64_t peak_of(std::span<const Lifetime> buffers) {
  std::map<std::size_t, std::int64_t> changes;
  for (const Lifetime& buffer : buffers) {
    if (buffer.workspace) continue;
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  std::int64_t live = 0;
  std::int64_t peak = 0;
  for (const auto& change : changes) peak = std::max(peak, live += change.second);
  return peak;
}

bool conflict(const std::vector<Access>& left, const std::vector<Access>& right) {
  return std::ranges::any_of(left, [&](const Access& one) {
    return std::ranges::any_of(right, [&](const Access& other) {
      return (one.writes || other.writes) && one.space == other.space && one.begin < other.end &&
             other.begin < one.end;
    });
  });
}

MemoryPlan place(std::span<const Lifetime> buffers, std::int64_t alignment) {
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    return std::tuple(buffers[i].workspace, -buffers[i].bytes, buffers[i].first, i);
  });
  MemoryPlan plan{.offsets = std::vector<std::int64_t>(buffers.size()), .peak_live_bytes = peak_of(buffers)};
  std::multimap<std::int64_t, const Lifetime*> placed;
  for (const std::size_t next : order) {
    const Lifetime& buffer = buffers[next];
    std::int64_t& offset = plan.offsets[next];
    for (const auto& [start, other] : placed) {
      if (start >= offset + buffer.bytes) break;
      if (other->first <= buffer.last && buffer.first <= other->last)
        offset = std::max(offset, round_up(start + other->bytes, alignment));
    }
    placed.emplace(offset, &buffer);
    const std::int64_t end = round_up(offset + buffer.bytes, alignment);
    if (buffer.workspace) {
      plan.workspace_bytes = std::max(plan.workspace_bytes, end - plan.tensor_bytes);
    } else {
      plan.tensor_bytes = std::max(plan.tensor_bytes, end);
    }
  }
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> buffers, std::int64_t alignment) {
  MemoryPlan tight = place(buffers, alignment);
  std::vector<Lifetime> longer(buffers.begin(), buffers.end());
  for (Lifetime& buffer : longer) buffer.last = std::max(buffer.last, buffer.last_beside);
  MemoryPlan apart = place(longer, alignment);
  apart.peak_live_bytes = tight.peak_live_bytes;
  const bool fits = apart.tensor_bytes <= tight.tensor_bytes &&
                    apart.tensor_bytes + apart.workspace_bytes <= tight.tensor_bytes + tight.workspace_bytes;
  return fits ? apart : tight;
}

std::vector<std::vector<std::size_t>> dependencies_of(const std::vector<std::vector<Access>>& steps,
                                                      bool branches) {
  std::vector<std::vector<std::size_t>> after(steps.size());
  std::vector<boost::dynamic_bitset<>> follows(steps.size(), boost::dynamic_bitset<>(steps.size()));
  for (std::size_t step = 0; step < steps.size(); ++step) {
    for (std::size_t earlier = step; earlier-- > 0;) {
      if (follows[step][earlier] || (branches && !conflict(steps[step], steps[earlier]))) continue;
      after[step].push_back(earlier);
      follows[step] |= follows[earlier];
      follows[step].set(earlier);
    }
  }
  return after;
}

std::vector<std::size_t> last_independent_of(const std::vector<std::vector<Access>>& steps) {
  const std::vector<std::vector<std::size_t>> after = dependencies_of(steps);
  std::vector<std::size_t> last(steps.size());
  for (std::size_t step = 0; step < steps.size(); ++step) {
    std::vector<bool> follows(steps.size());
    follows[step] = true;
    last[step] = step;
    for (std::size_t later = step + 1; later < steps.size(); ++later) {
      follows[later] =
          std::ranges::any_of(after[later], [&](std::size_t other) { return bool{follows[other]}; });
      if (!follows[later]) last[step] = later;
    }
  }
  return last;
}

}  // namespace kernfit
