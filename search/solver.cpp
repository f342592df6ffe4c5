#include "search/solver.h"

#include <algorithm>
#include <numeric>

namespace kernfit {
namespace {

constexpr int kEvenDraws = 100;
constexpr std::int64_t kFirstWalkEffort = 10000;

/// The knobs of the conditions over few knobs come first, since those prune soonest.
void order_knobs(Group& group) {
  std::ranges::stable_sort(group.conditions, {},
                           [](const Condition* condition) { return condition->knobs.size(); });
  std::ranges::stable_sort(group.knobs, {}, [&](std::size_t knob) {
    return std::ranges::find_if(
               group.conditions,
               [&](const Condition* condition) { return std::ranges::count(condition->knobs, knob) > 0; }) -
           group.conditions.begin();
  });
}

void copy_group(const Group& group, const Point& from, Point& to) {
  for (const std::size_t knob : group.knobs) to[knob] = from[knob];
}

}  // namespace

std::vector<Group> groups_of(std::span<const Knob> knobs, std::span<const Condition> conditions) {
  std::vector<std::size_t> labels(knobs.size());
  std::iota(labels.begin(), labels.end(), 0);
  for (const Condition& condition : conditions) {
    for (const std::size_t knob : condition.knobs)
      std::ranges::replace(labels, +labels[knob], +labels[condition.knobs[0]]);
  }
  std::vector<Group> groups(knobs.size());
  for (std::size_t knob = 0; knob < knobs.size(); ++knob) groups[labels[knob]].knobs.push_back(knob);
  for (const Condition& condition : conditions)
    groups[labels[condition.knobs.empty() ? 0 : condition.knobs[0]]].conditions.push_back(&condition);
  std::erase_if(groups, [](const Group& group) { return group.knobs.empty(); });
  for (Group& group : groups) order_knobs(group);
  return groups;
}

Walk::Walk(std::span<const Knob> knobs, Group group, Random* random)
    : knobs_(knobs), group_(std::move(group)), random_(random), readers_(knobs.size()) {
  if (random_ != nullptr) random_->shuffle(group_.knobs);
  for (const Condition* condition : group_.conditions) {
    for (const std::size_t knob : condition->knobs) readers_[knob].push_back(condition);
  }
  for (const Knob& knob : knobs_) low_.push_back(knob.values.front());
  high_ = low_;
  enter(whole(0));
  std::int64_t uncounted = 0;
  if (may_hold(group_.conditions, uncounted)) boxes_.push_back(whole(0));
}

Walk::Box Walk::whole(std::size_t depth) const {
  return {depth, 0, knobs_[group_.knobs[depth]].values.size() - 1};
}

void Walk::enter(const Box& box) {
  for (std::size_t depth = box.depth; depth < group_.knobs.size(); ++depth) {
    const std::size_t knob = group_.knobs[depth];
    const Box span = depth == box.depth ? box : whole(depth);
    low_[knob] = knobs_[knob].values[span.first];
    high_[knob] = knobs_[knob].values[span.last];
  }
}

bool Walk::may_hold(const std::vector<const Condition*>& conditions, std::int64_t& effort) const {
  return std::ranges::all_of(conditions, [&](const Condition* condition) {
    effort -= condition->cost;
    const bool is_fixed =
        std::ranges::all_of(condition->knobs, [&](std::size_t knob) { return low_[knob] == high_[knob]; });
    return is_fixed ? condition->holds(low_) : condition->may_hold(low_, high_);
  });
}

std::optional<Point> Walk::next(std::int64_t& effort) {
  while (!boxes_.empty() && effort > 0) {
    const Box box = boxes_.back();
    boxes_.pop_back();
    effort -= 1 + std::ssize(group_.knobs) / 8;
    enter(box);
    if (!may_hold(readers_[group_.knobs[box.depth]], effort)) continue;
    if (box.first < box.last) {
      const std::size_t middle = std::midpoint(box.first, box.last);
      boxes_.insert(boxes_.end(), {{box.depth, middle + 1, box.last}, {box.depth, box.first, middle}});
      if (random_ != nullptr && box.first + random_->below(box.last - box.first + 1) > middle)
        std::swap(boxes_.back(), boxes_[boxes_.size() - 2]);
    } else if (box.depth + 1 < group_.knobs.size()) {
      boxes_.push_back(whole(box.depth + 1));
    } else {
      return low_;
    }
  }
  return std::nullopt;
}

bool draw_group(std::span<const Knob> knobs, const Group& group, Random& random, std::int64_t& effort,
                Point& point) {
  const auto holds = [&](const Condition* condition) {
    effort -= condition->cost;
    return condition->holds(point);
  };
  for (int draw = 0; draw < kEvenDraws; ++draw) {
    --effort;
    for (const std::size_t knob : group.knobs)
      point[knob] = knobs[knob].values[random.below(knobs[knob].values.size())];
    if (std::ranges::all_of(group.conditions, holds)) return true;
  }
  // A walk can lose itself below an early bad choice, so each gets a little more effort than the last.
  for (std::int64_t allowance = kFirstWalkEffort; effort > 0; allowance += allowance / 4) {
    const std::int64_t granted = std::min(allowance, effort);
    std::int64_t left = granted;
    Walk walk(knobs, group, &random);
    const std::optional<Point> found = walk.next(left);
    effort -= granted - left;
    if (found) copy_group(group, *found, point);
    if (found || walk.has_ended()) return found.has_value();
  }
  return false;
}

Solution solve(std::span<const Knob> knobs, std::span<const Condition> conditions, std::int64_t effort) {
  const std::vector<Group> groups = groups_of(knobs, conditions);
  std::vector<Walk> walks;
  for (const Group& group : groups) {
    if (walks.emplace_back(knobs, group).has_ended()) return {.is_impossible = true};
  }
  Point point(knobs.size());
  Random random(0);
  bool is_solved = true;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    // Only the walk in order can prove that there is no point; the random ones find one sooner.
    std::int64_t half = effort / 2;
    effort -= half;
    const std::optional<Point> found = walks[i].next(half);
    if (!found && walks[i].has_ended()) return {.is_impossible = true};
    effort += half;
    if (found) {
      copy_group(groups[i], *found, point);
      continue;
    }
    half = effort / 2;
    effort -= half;
    is_solved = is_solved && draw_group(knobs, groups[i], random, half, point);
    effort += half;
  }
  return {is_solved ? std::optional(point) : std::nullopt};
}

}  // namespace kernfit
