#include <algorithm>

#include "verify/host/interpreter.h"

namespace kernfit::host {
namespace {

constexpr std::size_t kDeepestCalls = 24;

bool may_write_through(const Type& parameter) {
  return (parameter.is_pointer() || parameter.is_reference()) && !parameter.element().is_const();
}

}  // namespace

Value Interpreter::call(const Node& expression) {
  const std::vector<Node> operands = expression.operands();
  // Clang turns <<<...>>> into a call that comes before the arguments.
  if (operands.size() > 1 && operands[1].kind() == CXCursor_CallExpr &&
      (operands[1].name() == "__cudaPushCallConfiguration" || operands[1].name() == "cudaConfigureCall")) {
    launch_with_chevrons(expression, operands[1]);
    return {};
  }
  Node callee = expression.referenced();
  if (!callee.is_function() && !operands.empty()) {
    // A copy that is elided shows as a call of nothing.
    if (operands.size() == expression.arguments().size()) return evaluate(operands.front());
    callee = evaluate(operands.front()).function.value_or(callee);
  }
  Call prepared = prepare_call(expression, callee);
  if (!state_.reached) return Value::unset();
  if (callee.kind() == CXCursor_Constructor) return construct(prepared);
  if (callee.is_default_copy()) {
    access(expression, prepared.argument(0));
    access(expression, prepared.object);
    state_.store(prepared.object, state_.load(prepared.argument(0)));
    return prepared.object;
  }
  if (callee.is_function() &&
      (callee.in_system_header() || callee.where().line == 0 || prepared.name.starts_with("__builtin"))) {
    for (const auto model :
         {&Interpreter::call_cuda, &Interpreter::call_standard_class, &Interpreter::call_c_library}) {
      if (std::optional<Value> result = (this->*model)(prepared)) return std::move(*result);
    }
    return call_other_library_function(prepared);
  }
  // A kernel that is called through a pointer, without <<<...>>>, runs nowhere.
  if (callee.has_child(CXCursor_CUDAGlobalAttr)) return {};
  const Node definition = callee.definition();
  const bool is_recursive =
      std::ranges::any_of(frames_, [&](const Frame& outer) { return outer.function.id() == callee.id(); });
  if (!definition.is_function() || callee.is_virtual() || is_recursive || frames_.size() > kDeepestCalls)
    return call_unseen(prepared);
  const bool is_lambda = callee.parent().name().starts_with("(lambda");
  return enter(definition, prepared,
               is_lambda ? state_.load(prepared.object).parts
                         : std::map<std::string, Value>{{"this", prepared.object}});
}

Interpreter::Call Interpreter::prepare_call(const Node& expression, const Node& callee) {
  Call prepared{expression, callee, callee.name(), expression.arguments()};
  const std::vector<Node> operands = expression.operands();
  if (callee.takes_this() && callee.kind() != CXCursor_Constructor && !operands.empty()) {
    if (operands.front().kind() == CXCursor_MemberRefExpr &&
        operands.front().referenced().id() == callee.id()) {
      prepared.object = object_address(operands.front());
    } else if (!prepared.nodes.empty()) {
      // An operator's object is its first argument.
      prepared.object = address_of(prepared.nodes.front());
      prepared.nodes.erase(prepared.nodes.begin());
    }
  }
  if (callee.takes_this()) prepared.object_type = callee.parent().type();
  const std::vector<Node> parameters = callee.arguments();
  for (std::size_t i = 0; i < prepared.nodes.size(); ++i) {
    const Node& node = prepared.nodes[i];
    // Where the callee is not known, it may take a variable by reference.
    const bool by_reference = i < parameters.size()
                                  ? parameters[i].type().is_reference()
                                  : !callee.is_function() && node.kind() != CXCursor_UnexposedExpr;
    prepared.arguments.push_back(by_reference ? address_of(node) : evaluate(node));
  }
  return prepared;
}

Value Interpreter::construct(Call& call) {
  if (call.callee.is_default_copy()) return read(call.site, call.argument(0));
  const bool is_library = call.callee.in_system_header();
  if (is_library && call.name == "dim3" && call.arguments.size() == 3)
    return {.parts = {{"x", call.arguments[0]}, {"y", call.arguments[1]}, {"z", call.arguments[2]}}};
  call.object = temporary(call.site, Value::unset());
  if (is_library) {
    if (call_standard_class(call)) return state_.load(call.object);
    call_other_library_function(call);
    return call.arguments.empty() && call.site.type().declaration().has_child(CXCursor_FieldDecl)
               ? Value::unset()
               : Value();
  }
  if (call.callee.definition().is_function() && frames_.size() <= kDeepestCalls) {
    enter(call.callee.definition(), call, {{"this", call.object}});
  } else if (!call.arguments.empty() || call.callee.parent().has_child(CXCursor_Constructor)) {
    call_unseen(call);
  }
  return state_.load(call.object);
}

Value Interpreter::enter(const Node& definition, const Call& call, std::map<std::string, Value> captures) {
  const bool was_conditional = state_.conditional;
  const int ends_before = early_ends_;
  const int exits_before = exits_;
  frames_.push_back({definition, id_for(call.site, frame().context, -2), std::move(captures)});
  const std::vector<Node> parameters = definition.arguments();
  for (std::size_t i = 0; i < parameters.size(); ++i) declare(parameters[i], call.argument(i));
  if (definition.kind() == CXCursor_Constructor) initialise_members(definition);
  for (const Node& child : definition.children()) {
    if (child.kind() == CXCursor_CompoundStmt || child.kind() == CXCursor_CXXTryStmt) execute(child);
  }
  state_.join(frame().returned);
  for (const int local : frame().locals) state_.remove(local);
  const Value result = frame().result;
  frames_.pop_back();
  // Its returns end no path of the caller's, but its exits do.
  early_ends_ = ends_before + (exits_ - exits_before);
  state_.conditional = was_conditional || exits_ != exits_before;
  return result == Value::unset() ? Value() : result;
}

void Interpreter::initialise_members(const Node& constructor) {
  const Value object = frame().variables["this"];
  for (const Node& field : constructor.parent().type().fields()) {
    const std::vector<Node> operands = field.operands();
    if (!operands.empty() && !field.type().is_array())
      state_.store(object.into(field.name()), initial_value(field.type(), operands.back()));
  }
  // Each initialiser follows the member that it is for; any other is for a base class.
  std::optional<Node> member;
  for (const Node& child : constructor.children()) {
    if (child.is_expression() && member) {
      state_.store(object.into(member->name()), initial_value(member->type(), child));
    } else if (child.is_expression()) {
      const Value base = evaluate(child);
      for (const auto& [name, value] : base.parts) state_.store(object.into(name), value);
    }
    member = child.kind() == CXCursor_MemberRef ? std::optional(child.referenced()) : std::nullopt;
  }
}

Value Interpreter::call_unseen(const Call& call) {
  sees_all_ = sees_all_ && launch_ != nullptr;
  const std::vector<Node> parameters = call.callee.arguments();
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const bool writes =
        i >= parameters.size() || may_write_through(parameters[i].type()) || parameters[i].type().is_record();
    state_.escape(state_.reachable_from(call.arguments[i]), writes);
  }
  state_.escape(state_.reachable_from(call.object), !call.callee.is_const_method());
  state_.forget_globals();
  return {};
}

Value Interpreter::call_other_library_function(const Call& call) {
  const std::vector<Node> parameters = call.callee.arguments();
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const Value& argument = call.arguments[i];
    const Type type = i < parameters.size() ? parameters[i].type() : call.nodes[i].type();
    if (call.nodes[i].type().name().starts_with("(lambda")) {
      // It may call the lambda, which may write its captures.
      const Value closure = type.is_reference() ? state_.load(argument) : argument;
      for (const auto& [key, capture] : closure.parts) state_.forget(capture);
      state_.forget_globals();
    } else if (type.is_reference() && type.element().is_const() && !type.element().is_record() &&
               !type.element().is_array()) {
      access(call.nodes[i], argument);
    } else if (may_write_through(type) || type.is_record()) {
      // A record may be an iterator.
      state_.forget(argument);
    }
  }
  if (!call.callee.is_const_method()) state_.forget(call.object);
  // Libraries' calls are taken to succeed, so that a check of their status is no reason to doubt what
  // follows.
  const Type result = call.callee.result_type();
  const std::string status = result.is_enum() ? result.name() : "";
  if (status.starts_with("cudaError") || status.ends_with("Status_t") || status.ends_with("Status") ||
      status.ends_with("Result_t"))
    return Value::of(0);
  return result.is_integer() ? Value::of(call.site.constant()) : Value();
}

}  // namespace kernfit::host
