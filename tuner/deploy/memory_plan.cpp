#include "tuner/deploy/memory_plan.h"

#include <algorithm>
#include <bit>
#include <boost/icl/interval_set.hpp>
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

/// The addresses that are taken at each step, as a segment tree over the steps. Two lifetimes overlap if one
/// contains the other's first step, so a query visits only a few nodes, however many buffers there are.
class Timeline {
 public:
  explicit Timeline(std::size_t steps)
      : leaves_(std::bit_ceil(steps)), spanning_(2 * leaves_), starting_(2 * leaves_) {}

  /// Takes the lowest `bytes` that are free throughout the buffer's lifetime, and gives their offset.
  std::int64_t take(const Lifetime& buffer, std::int64_t bytes) {
    std::vector<const Addresses*> taken;
    std::vector<Addresses*> taking;
    for (std::size_t node = leaves_ + buffer.first; node > 0; node /= 2) {
      taken.push_back(&spanning_[node]);
      taking.push_back(&starting_[node]);
    }
    const auto cover = [&](std::size_t node) {
      taken.push_back(&starting_[node]);
      taking.push_back(&spanning_[node]);
    };
    for (std::size_t low = leaves_ + buffer.first, end = leaves_ + buffer.last + 1; low < end;
         low /= 2, end /= 2) {
      if (low % 2 == 1) cover(low++);
      if (end % 2 == 1) cover(--end);
    }
    std::int64_t offset = 0;
    for (std::int64_t tried = -1; bytes > 0 && std::exchange(tried, offset) != offset;) {
      for (const Addresses* addresses : taken) {
        if (const auto hit = addresses->find(Range(offset, offset + bytes)); hit != addresses->end())
          offset = hit->upper();
      }
    }
    for (Addresses* addresses : taking) addresses->add(Range(offset, offset + bytes));
    return offset;
  }

 private:
  using Range = boost::icl::right_open_interval<std::int64_t>;
  using Addresses = boost::icl::interval_set<std::int64_t, std::less, Range>;

  std::size_t leaves_;
  // For each node: of the buffers that live through all of its steps, and of those that start in one.
  std::vector<Addresses> spanning_;
  std::vector<Addresses> starting_;
};

MemoryPlan place(std::span<const Lifetime> buffers, std::int64_t alignment) {
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    return std::tuple(buffers[i].workspace, -buffers[i].bytes, buffers[i].first, i);
  });
  MemoryPlan plan{.offsets = std::vector<std::int64_t>(buffers.size()), .peak_live_bytes = peak_of(buffers)};
  if (buffers.empty()) return plan;
  Timeline timeline(std::ranges::max(buffers, {}, &Lifetime::last).last + 1);
  for (const std::size_t next : order) {
    const Lifetime& buffer = buffers[next];
    const std::int64_t bytes = round_up(buffer.bytes, alignment);
    plan.offsets[next] = timeline.take(buffer, bytes);
    const std::int64_t end = plan.offsets[next] + bytes;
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

}  // namespace kernfit
