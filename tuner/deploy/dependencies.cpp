#include <bitset>
#include <map>
#include <optional>
#include <set>

#include "tuner/deploy/memory_plan.h"

namespace kernfit {
namespace {

/// Bit d is set if a step follows the one d before it. Looking no further back keeps the work linear, at the
/// price of a redundant dependency now and then.
using Ancestors = std::bitset<1024>;
using LatestFirst = std::set<std::size_t, std::greater<>>;

/// For each range of bytes, the step that wrote it last and those that have read it since.
class History {
 public:
  /// Adds to `conflicts` the steps that this access must wait for.
  void add(std::size_t step, const Access& access, LatestFirst& conflicts) {
    if (access.begin == access.end) return;
    const auto end = split(access.space, access.end);
    const auto first = split(access.space, access.begin);
    for (auto range = first; range != end; ++range) {
      auto& [writer, readers] = range->second;
      if (writer) conflicts.insert(*writer);
      access.writes ? conflicts.insert(readers.begin(), readers.end()) : readers.push_back(step);
    }
    if (!access.writes) return;
    ranges_.erase(std::next(first), end);
    first->second = {step};
  }

 private:
  struct Users {
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;
  };
  /// By space and first byte. Each range ends where the next begins.
  using Ranges = std::map<std::pair<std::int64_t, std::int64_t>, Users>;

  Ranges::iterator split(std::int64_t space, std::int64_t byte) {
    return ranges_.try_emplace({space, byte}, std::prev(ranges_.upper_bound({space, byte}))->second).first;
  }

  Ranges ranges_ = {{{INT64_MIN, 0}, {}}};
};

struct Order {
  std::vector<std::vector<std::size_t>> after;
  std::vector<Ancestors> ancestors;
};

Order order_of(const std::vector<std::vector<Access>>& steps, bool branches) {
  Order order;
  History history;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    LatestFirst conflicts;
    for (const Access& access : steps[step]) history.add(step, access, conflicts);
    if (!branches && step > 0) conflicts = {step - 1};
    std::vector<std::size_t>& after = order.after.emplace_back();
    Ancestors ancestors = 1;
    for (const std::size_t earlier : conflicts) {
      if (step - earlier < ancestors.size() && ancestors[step - earlier]) continue;
      after.push_back(earlier);
      ancestors |= order.ancestors[earlier] << (step - earlier);
    }
    order.ancestors.push_back(ancestors);
  }
  return order;
}

}  // namespace

std::vector<std::vector<std::size_t>> dependencies_of(const std::vector<std::vector<Access>>& steps,
                                                      bool branches) {
  return order_of(steps, branches).after;
}

std::vector<std::size_t> last_independent_of(const std::vector<std::vector<Access>>& steps) {
  std::vector<std::size_t> last;
  for (const Ancestors& ancestors : order_of(steps, true).ancestors) {
    const std::size_t step = last.emplace_back(last.size());
    for (std::size_t back = 1; back <= step && back < ancestors.size(); ++back) {
      if (!ancestors[back]) last[step - back] = step;
    }
  }
  return last;
}

}  // namespace kernfit
