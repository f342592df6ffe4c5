#pragma once

#include "verify/host/value.h"

namespace kernfit::host {

enum class MemoryKind { Pageable, Device, Managed, Pinned, Unknown };

/// A variable or an allocation.
struct Object {
  MemoryKind memory = MemoryKind::Unknown;
  /// Such as "from malloc", and where.
  std::string origin;
  SourceLine where;
  Value value;
  /// Its value is unknown until the path that is followed writes it.
  bool is_global = false;
  /// A global that only code in sight writes.
  bool is_private = false;
  /// It stands for every allocation that one place in a loop makes.
  bool is_many = false;
  /// Code that is not in sight has had its address, and may have registered it with the driver.
  bool escaped = false;

  bool operator==(const Object&) const = default;
};

/// The memory of the program at one point. Copies are cheap, since they share their objects.
class State {
 public:
  /// False after a return, a jump or an exit: no path gets here.
  bool reached = true;
  /// Whether getting here depends on a condition that is not known.
  bool conditional = false;

  static State unreached();

  [[nodiscard]] const Object* find(int id) const;
  void put(int id, Object object);
  void remove(int id) { objects_.erase(id); }

  /// Through a pointer that is not known, these give an unknown value and do nothing.
  [[nodiscard]] Value load(const Value& pointer) const;
  void store(const Value& pointer, const Value& value);

  /// The objects that a value points to, directly or through others.
  [[nodiscard]] std::set<int> reachable_from(const Value& value) const;
  /// Makes unknown what a pointer points to and, if that is an element, the rest of its array.
  void forget(const Value& pointer);
  /// For a call of code that is not in sight.
  void escape(const std::set<int>& ids, bool may_be_written);
  void forget_globals();
  void forget_all();
  /// An unknown pointer changes all pageable memory to unknown.
  void pin(const Value& pointer);

  /// Takes in the paths of another state.
  void join(const State& other);

  bool operator==(const State& other) const;

 private:
  template <class Change>
  void change(int id, Change apply);

  std::map<int, std::shared_ptr<const Object>> objects_;
};

}  // namespace kernfit::host
