#pragma once

// Follows a translation unit's host code along all its paths at once (abstract interpretation), to learn each
// launch's sizes and where each pointer comes from. A kernel that gets pageable memory is followed too.
// Whatever is not understood becomes unknown, and nothing is concluded from an unknown value.

#include <deque>
#include <functional>

#include "verify/host/observations.h"
#include "verify/host/state.h"

namespace kernfit::host {

class Interpreter {
 public:
  /// `writes` counts the places in the source that may write each global, by its id.
  Interpreter(const Target& target, const std::map<std::uintptr_t, int>& writes, Observations& observations)
      : target_(target), writes_(writes), seen_(observations) {}

  /// Follows `main`, or a function whose callers are not in sight.
  void run(const Node& function);

 private:
  /// Where the paths that leave a loop or a switch early are gathered.
  struct Jumps {
    State breaks = State::unreached();
    State continues = State::unreached();
  };

  struct Switch {
    State entry;
    std::optional<std::int64_t> value;
    bool has_matched = false;
  };

  struct Frame {
    Node function;
    /// Stands for the chain of calls that led here.
    int context = 0;
    /// Pointers to the variables, by their declarations' ids, and "this".
    std::map<std::string, Value> variables;
    std::vector<int> locals;
    State returned = State::unreached();
    Value result = Value::unset();
    std::vector<Jumps> loops;
    std::vector<Switch> switches;
    /// The paths that have jumped ahead to each label; nothing once it has been passed.
    std::map<std::string, std::optional<State>> labels;
  };

  /// A call whose arguments have been evaluated. One for a reference is a pointer.
  struct Call {
    Node site;
    Node callee;
    std::string name;
    std::vector<Node> nodes;
    std::vector<Value> arguments;
    /// For a member function or a constructor: a pointer to the object, and its type.
    Value object;
    std::optional<Type> object_type;

    [[nodiscard]] Value argument(std::size_t index) const {
      return index < arguments.size() ? arguments[index] : Value();
    }
  };

  struct OutOfSteps {};

  /// Lives as long as one expression or statement is followed. Throws OutOfSteps at a limit.
  class Step {
   public:
    explicit Step(Interpreter& interpreter);
    ~Step() { --depth_; }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    int& depth_;
  };

  // statements.cpp
  void execute(const Node& statement);
  void execute_reached(const Node& statement);
  void execute_if(const Node& statement);
  void execute_for(const Node& statement);
  void execute_range_for(const Node& statement);
  void execute_switch(const Node& statement);
  void execute_label(const Node& label);
  void execute_jump(const Node& jump);
  void execute_try(const Node& statement);
  void declare(const Node& variable, const Value& value);
  void branch(std::optional<bool> condition, const std::function<void()>& then,
              const std::function<void()>& otherwise);
  void loop(const std::function<std::optional<bool>()>& condition, const Node& body,
            const std::function<void()>& step);
  void end_path();

  // expressions.cpp
  Value evaluate(const Node& expression);
  /// A pointer to what an expression names, or to a temporary that holds its value.
  Value address_of(const Node& expression);
  Value initial_value(const Type& type, const Node& initializer);
  Value list_value(const Type& type, const Node& list);
  Value evaluate_name(const Node& expression);
  Value evaluate_unary(const Node& expression);
  Value evaluate_binary(const Node& expression);
  Value evaluate_choice(const Node& expression, Value (Interpreter::*side)(const Node&));
  Value evaluate_new(const Node& expression);
  Value evaluate_lambda(const Node& expression);
  Value variable_address(const Node& variable);
  Value global_address(const Node& variable);
  Value member_address(const Node& expression);
  Value object_address(const Node& member_expression);
  Value read(const Node& expression, const Value& address);
  /// Reports memory that the running side cannot reach.
  void access(const Node& expression, const Value& pointer);
  void check_device_variable(const Node& expression, int object);

  // calls.cpp
  /// A call that returns a reference gives a pointer.
  Value call(const Node& expression);
  Call prepare_call(const Node& expression, const Node& callee);
  Value construct(Call& call);
  Value enter(const Node& definition, const Call& call, std::map<std::string, Value> captures);
  void initialise_members(const Node& constructor);
  Value call_unseen(const Call& call);

  // library_calls.cpp: the C and C++ libraries. These give nothing for a function that they do not know.
  std::optional<Value> call_c_library(const Call& call);
  std::optional<Value> call_allocator(const Call& call);
  Value call_min_or_max(const Call& call);
  std::optional<Value> call_standard_class(const Call& call);
  std::optional<Value> call_container(const Call& call, const Type& type);
  Value allocate_elements(const Call& call, const Type& container, bool is_from_elsewhere);
  Value call_other_library_function(const Call& call);
  void copy_memory(const Value& to, const Value& from);

  // cuda_calls.cpp
  std::optional<Value> call_cuda(const Call& call);
  bool call_cuda_memory(const Call& call);
  bool call_cuda_query(const Call& call);
  void launch_with_chevrons(const Node& expression, const Node& configuration);
  void launch_with_function(const Call& call);
  void launch_with_config(const Call& call);
  void launch(const Value& kernel, KnownLaunch known, const std::vector<Value>& arguments);
  void follow_kernel(const Node& kernel, const std::vector<Value>& arguments);
  void list_unknown_pointers(const std::string& name, const Type& type, const Value& value);

  // interpreter.cpp
  Frame& frame() { return frames_.back(); }
  int id_for(const Node& node, int context, int slot = 0);
  /// A pointer to the first element of new memory.
  Value allocate(const Node& site, MemoryKind memory, const std::string& origin,
                 Value content = Value::unset());
  /// A pointer to a value that has no name. `slot` tells apart several at one site.
  Value temporary(const Node& site, Value value, int slot = 0);
  /// Nothing unless all that the pointer may point to is of this kind.
  [[nodiscard]] const Object* object_in(MemoryKind memory, const Value& pointer) const;

  const Target& target_;
  const std::map<std::uintptr_t, int>& writes_;
  Observations& seen_;
  State state_;
  std::deque<Frame> frames_;
  std::map<std::tuple<std::uintptr_t, int, int>, int> ids_;
  /// The `__device__` and `__constant__` variables, by the ids of the host's copies.
  std::map<int, Node> device_variables_;
  std::int64_t steps_left_ = 0;
  int depth_ = 0;
  /// How many paths have ended in a return or an exit, and how many of those in an exit.
  int early_ends_ = 0;
  int exits_ = 0;
  /// Whether this is `main`, and no code out of sight has run yet.
  bool sees_all_ = false;
  bool has_asked_board_ = false;
  /// Set while a kernel is followed.
  SourceLaunch* launch_ = nullptr;
};

}  // namespace kernfit::host
