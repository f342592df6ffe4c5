#include "verify/host/state.h"

#include <algorithm>

namespace kernfit::host {
namespace {

void collect_objects(const Value& value, std::vector<int>& ids) {
  for (const Place& place : value.places) ids.push_back(place.object);
  for (const auto& [step, part] : value.parts) collect_objects(part, ids);
}

Object joined(const Object& left, const Object& right) {
  Object both = left;
  both.value = join(left.value, right.value);
  if (left.memory != right.memory) both.memory = MemoryKind::Unknown;
  both.is_many |= right.is_many;
  both.escaped |= right.escaped;
  return both;
}

}  // namespace

State State::unreached() {
  State state;
  state.reached = false;
  return state;
}

template <class Change>
void State::change(int id, Change apply) {
  const auto found = objects_.find(id);
  if (found == objects_.end()) return;
  Object object = *found->second;
  apply(object);
  found->second = std::make_shared<const Object>(std::move(object));
}

const Object* State::find(int id) const {
  const auto found = objects_.find(id);
  return found != objects_.end() ? found->second.get() : nullptr;
}

void State::put(int id, Object object) { objects_[id] = std::make_shared<const Object>(std::move(object)); }

Value State::load(const Value& pointer) const {
  if (pointer.kind != Value::Kind::Pointer) return {};
  Value loaded = Value::unset();
  for (const Place& place : pointer.places) {
    const Object* object = find(place.object);
    if (object == nullptr) return {};
    Value value = place.path.empty() ? object->value : object->value.part(place.path.front());
    for (std::size_t i = 1; i < place.path.size(); ++i) value = value.part(place.path[i]);
    // A kernel may have written any number there.
    const bool kernels_reach =
        object->memory != MemoryKind::Pageable && object->memory != MemoryKind::Unknown;
    loaded = host::join(loaded, kernels_reach ? value.pointers_only() : value);
  }
  return loaded;
}

void State::store(const Value& pointer, const Value& value) {
  for (const Place& place : pointer.places) {
    change(place.object, [&](Object& object) {
      object.value.assign(place.path, value, pointer.places.size() > 1 || object.is_many);
    });
  }
}

std::set<int> State::reachable_from(const Value& value) const {
  std::set<int> reachable;
  std::vector<int> pending;
  collect_objects(value, pending);
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (find(id) != nullptr && reachable.insert(id).second) collect_objects(find(id)->value, pending);
  }
  return reachable;
}

void State::forget(const Value& pointer) {
  for (Place place : pointer.places) {
    if (!place.path.empty() && place.path.back().starts_with('[')) place.path.pop_back();
    change(place.object, [&](Object& object) { object.value.assign(place.path, {}, false); });
  }
}

void State::escape(const std::set<int>& ids, bool may_be_written) {
  for (const int id : ids) {
    change(id, [&](Object& object) {
      object.escaped = true;
      if (may_be_written) object.value = {};
    });
  }
}

void State::forget_globals() {
  std::set<int> ids;
  for (const auto& [id, object] : objects_) {
    if (object->is_global && !object->is_private && object->value != Value())
      ids.merge(reachable_from(Value::pointer_to({id})));
  }
  escape(ids, true);
}

void State::forget_all() {
  for (const auto& entry : objects_) change(entry.first, [](Object& object) { object.value = {}; });
}

void State::pin(const Value& pointer) {
  const bool is_known = pointer.kind == Value::Kind::Pointer;
  for (const auto& [id, object] : objects_) {
    const bool is_meant = std::ranges::count(pointer.places, id, &Place::object) > 0;
    if (object->memory != MemoryKind::Pageable || (is_known && !is_meant)) continue;
    change(id,
           [&](Object& changed) { changed.memory = is_known ? MemoryKind::Pinned : MemoryKind::Unknown; });
  }
}

void State::join(const State& other) {
  if (!other.reached) return;
  if (!reached) {
    *this = other;
    return;
  }
  conditional |= other.conditional;
  // A global is entered when it is first used, so the path that lacks it knows nothing of it.
  for (const auto& [id, object] : objects_) {
    if (object->is_global && other.find(id) == nullptr) change(id, [](Object& global) { global.value = {}; });
  }
  for (const auto& [id, theirs] : other.objects_) {
    const auto [ours, is_new] = objects_.try_emplace(id, theirs);
    if (is_new && theirs->is_global) change(id, [](Object& global) { global.value = {}; });
    if (!is_new && ours->second != theirs) put(id, joined(*ours->second, *theirs));
  }
}

bool State::operator==(const State& other) const {
  return reached == other.reached &&
         std::ranges::equal(objects_, other.objects_, [](const auto& left, const auto& right) {
           return left.first == right.first && (left.second == right.second || *left.second == *right.second);
         });
}

}  // namespace kernfit::host
