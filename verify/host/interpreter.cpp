#include "verify/host/interpreter.h"

#include <algorithm>

namespace kernfit::host {
namespace {

/// For one function and all that it calls: some seconds' work.
constexpr std::int64_t kMostSteps = 1'500'000;
/// Of expressions, statements and calls together, which a thread's stack must hold.
constexpr int kDeepestNesting = 400;

}  // namespace

void Interpreter::run(const Node& function) {
  state_ = {};
  frames_.clear();
  steps_left_ = kMostSteps;
  sees_all_ = function.name() == "main";
  has_asked_board_ = false;
  try {
    frames_.push_back({function});
    enter(function, {function, function}, {});
  } catch (const OutOfSteps&) {
    seen_.give_up(function, "it takes too many steps to follow");
  }
}

Interpreter::Step::Step(Interpreter& interpreter) : depth_(interpreter.depth_) {
  if (--interpreter.steps_left_ < 0 || depth_ == kDeepestNesting) throw OutOfSteps();
  ++depth_;
}

int Interpreter::id_for(const Node& node, int context, int slot) {
  return ids_.try_emplace({node.id(), context, slot}, static_cast<int>(ids_.size()) + 1).first->second;
}

Value Interpreter::allocate(const Node& site, MemoryKind memory, const std::string& origin, Value content) {
  const int id = id_for(site, frame().context, -1);
  // What a kernel allocates is the device's.
  Object object{launch_ != nullptr ? MemoryKind::Unknown : memory, origin, site.where(), std::move(content)};
  if (const Object* earlier = state_.find(id)) {
    object.value = join(earlier->value, object.value);
    object.is_many = true;
    object.escaped = earlier->escaped;
  }
  state_.put(id, std::move(object));
  return Value::pointer_to({id, {"[0]"}});
}

Value Interpreter::temporary(const Node& site, Value value, int slot) {
  const int id = id_for(site, frame().context, slot + 1);
  state_.put(id, {.value = std::move(value)});
  return Value::pointer_to({id});
}

const Object* Interpreter::object_in(MemoryKind memory, const Value& pointer) const {
  const bool all_are = std::ranges::all_of(pointer.places, [&](const Place& place) {
    return state_.find(place.object) != nullptr && state_.find(place.object)->memory == memory;
  });
  return all_are && !pointer.places.empty() ? state_.find(pointer.places.begin()->object) : nullptr;
}

}  // namespace kernfit::host
