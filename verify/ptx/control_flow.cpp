#include "verify/ptx/control_flow.h"

#include <map>
#include <utility>

namespace kernfit {
namespace {

using Graph = std::vector<std::vector<std::size_t>>;

constexpr std::size_t kNone = SIZE_MAX;
constexpr std::size_t kMostDependences = 4'000'000;

bool ends_thread(const PtxStatement& statement) { return statement.is({"ret", "exit", "trap"}); }

/// The blocks from which the last one, the exit, can be reached, in the post-order of a walk back from it.
std::vector<std::size_t> order_from_exit(const Graph& successors) {
  Graph predecessors(successors.size());
  for (std::size_t block = 0; block < successors.size(); ++block) {
    for (const std::size_t next : successors[block]) predecessors[next].push_back(block);
  }
  std::vector<std::size_t> order;
  std::vector<bool> seen(successors.size());
  for (std::vector<std::size_t> path = {successors.size() - 1}; !path.empty();) {
    std::vector<std::size_t>& remaining = predecessors[path.back()];
    seen[path.back()] = true;
    if (remaining.empty()) {
      order.push_back(path.back());
      path.pop_back();
      continue;
    }
    if (!seen[remaining.back()]) path.push_back(remaining.back());
    remaining.pop_back();
  }
  return order;
}

/// Each block's immediate post-dominator, by Cooper, Harvey and Kennedy's iteration.
std::vector<std::size_t> post_dominators(const Graph& successors) {
  const std::vector<std::size_t> order = order_from_exit(successors);
  std::vector<std::size_t> rank(successors.size());
  for (std::size_t i = 0; i < order.size(); ++i) rank[order[i]] = i;
  std::vector<std::size_t> dominator(successors.size(), kNone);
  dominator.back() = successors.size() - 1;
  const auto common = [&](std::size_t left, std::size_t right) {
    while (left != right) {
      std::size_t& farther = rank[left] < rank[right] ? left : right;
      farther = dominator[farther];
    }
    return left;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (std::size_t i = order.size() - 1; i-- > 0;) {
      std::size_t nearest = kNone;
      for (const std::size_t next : successors[order[i]]) {
        if (dominator[next] != kNone) nearest = nearest == kNone ? next : common(nearest, next);
      }
      changed |= std::exchange(dominator[order[i]], nearest) != nearest;
    }
  }
  return dominator;
}

/// `last` has each block's last statement. The exit is added as one more block.
std::optional<Graph> successors_of(const std::vector<PtxStatement>& code, const ControlFlow& flow,
                                   const std::vector<std::size_t>& last) {
  std::map<std::string_view, std::size_t> labelled;
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (!code[i].label.empty()) labelled[code[i].label] = flow.block_of[i];
  }
  Graph successors(last.size() + 1);
  for (std::size_t block = 0; block < last.size(); ++block) {
    const PtxStatement& end = code[last[block]];
    const bool branches = end.is({"bra", "brx"});
    if (branches && (end.sources.size() != 1 || !labelled.contains(end.sources.front()))) return std::nullopt;
    if (branches) successors[block].push_back(labelled[end.sources.front()]);
    if (ends_thread(end)) successors[block].push_back(last.size());
    if (successors[block].empty() || !end.predicate.empty()) successors[block].push_back(block + 1);
  }
  return successors;
}

}  // namespace

std::optional<ControlFlow> control_flow_of(const std::vector<PtxStatement>& code) {
  ControlFlow flow;
  std::vector<std::size_t> last;
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (i == 0 || !code[i].label.empty() || code[i - 1].is({"bra", "brx"}) || ends_thread(code[i - 1]))
      last.emplace_back();
    last.back() = i;
    flow.block_of.push_back(last.size() - 1);
  }
  const std::optional<Graph> successors = successors_of(code, flow, last);
  if (!successors) return std::nullopt;
  const std::vector<std::size_t> dominator = post_dominators(*successors);
  flow.deciders.resize(last.size());
  std::size_t count = 0;
  for (std::size_t block = 0; block < last.size(); ++block) {
    if ((*successors)[block].size() < 2) continue;
    for (std::size_t next : (*successors)[block]) {
      for (; next < last.size() && next != dominator[block]; next = dominator[next], ++count)
        flow.deciders[next].push_back(last[block]);
    }
    if (count > kMostDependences) return std::nullopt;
  }
  return flow;
}

}  // namespace kernfit
