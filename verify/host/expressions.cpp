#include <algorithm>

#include "core/text.h"
#include "verify/host/interpreter.h"

namespace kernfit::host {
namespace {

/// The binary operator within `+=` and its like.
CXBinaryOperatorKind without_assignment(CXBinaryOperatorKind kind) {
  switch (kind) {
    case CXBinaryOperator_AddAssign: return CXBinaryOperator_Add;
    case CXBinaryOperator_SubAssign: return CXBinaryOperator_Sub;
    case CXBinaryOperator_MulAssign: return CXBinaryOperator_Mul;
    case CXBinaryOperator_DivAssign: return CXBinaryOperator_Div;
    case CXBinaryOperator_ShlAssign: return CXBinaryOperator_Shl;
    case CXBinaryOperator_ShrAssign: return CXBinaryOperator_Shr;
    default: return CXBinaryOperator_Invalid;
  }
}

/// Casts, written or implied, and parentheses. Their operand is the last.
bool is_wrapper(const Node& expression) {
  switch (expression.kind()) {
    case CXCursor_UnexposedExpr: return expression.operands().size() == 1;
    case CXCursor_ParenExpr:
    case CXCursor_CStyleCastExpr:
    case CXCursor_CXXStaticCastExpr:
    case CXCursor_CXXReinterpretCastExpr:
    case CXCursor_CXXConstCastExpr:
    case CXCursor_CXXFunctionalCastExpr: return !expression.operands().empty();
    default: return false;
  }
}

bool has_own_allocator(const Node& record) {
  return std::ranges::any_of(record.children(), [](const Node& member) {
    return member.kind() == CXCursor_CXXBaseSpecifier ? has_own_allocator(member.type().declaration())
                                                      : member.name().starts_with("operator new");
  });
}

void collect_named_variables(const Node& node, std::set<std::string>& keys) {
  for (std::vector<Node> pending = {node}; !pending.empty();) {
    const Node next = pending.back();
    pending.pop_back();
    if (next.kind() == CXCursor_DeclRefExpr) keys.insert(std::to_string(next.referenced().id()));
    std::ranges::copy(next.children(), std::back_inserter(pending));
  }
}

/// What a braced list leaves out is zero, but for fields with initialisers or constructors of their own.
Value default_value(const std::vector<Node>& fields) {
  Value whole = Value::of(0);
  for (const Node& field : fields) {
    if (!field.operands().empty() || field.type().is_record()) whole.parts[field.name()] = {};
  }
  return whole;
}

}  // namespace

Value Interpreter::evaluate(const Node& expression) {
  const Step step(*this);
  if (!state_.reached) return Value::unset();
  if (is_wrapper(expression)) {
    const Type type = expression.type();
    const Node operand = expression.operands().back();
    // libclang gives a parameter such as `float x[]` the type that it was declared with.
    return type.is_array() ? evaluate(operand) : converted(initial_value(type, operand), type);
  }
  switch (expression.kind()) {
    case CXCursor_IntegerLiteral:
    case CXCursor_CharacterLiteral:
    case CXCursor_CXXBoolLiteralExpr:
    case CXCursor_SizeOfPackExpr:
    case CXCursor_UnaryExpr: return Value::of(expression.constant());
    case CXCursor_CXXNullPtrLiteralExpr:
    case CXCursor_GNUNullExpr: return Value::of(0);
    case CXCursor_StringLiteral: return allocate(expression, MemoryKind::Pageable, "a string literal", {});
    case CXCursor_CXXThisExpr: return frame().variables["this"];
    case CXCursor_DeclRefExpr:
    case CXCursor_MemberRefExpr: return evaluate_name(expression);
    case CXCursor_ArraySubscriptExpr: return read(expression, address_of(expression));
    case CXCursor_UnaryOperator: return evaluate_unary(expression);
    case CXCursor_BinaryOperator:
    case CXCursor_CompoundAssignOperator: return evaluate_binary(expression);
    case CXCursor_ConditionalOperator: return evaluate_choice(expression, &Interpreter::evaluate);
    case CXCursor_InitListExpr: return list_value(expression.type(), expression);
    case CXCursor_CXXNewExpr: return evaluate_new(expression);
    case CXCursor_LambdaExpr: return evaluate_lambda(expression);
    case CXCursor_CallExpr: {
      const Value result = call(expression);
      return expression.referenced().result_type().is_reference() ? read(expression, result) : result;
    }
    case CXCursor_CXXThrowExpr: end_path(); return Value::unset();
    default: break;
  }
  const std::vector<Node> children = expression.children();
  // A default argument shows nothing but its value.
  if (children.empty()) return expression.type().is_integer() ? Value::of(expression.constant()) : Value();
  for (const Node& child : children) execute(child);
  return {};
}

Value Interpreter::address_of(const Node& expression) {
  const Step step(*this);
  const std::vector<Node> operands = expression.operands();
  const CXCursorKind kind = expression.kind();
  // A conversion of a number, or of an array to a pointer, makes a temporary.
  if (is_wrapper(expression) &&
      (expression.type().is_record() || expression.type().is_array() ||
       (!operands.back().type().is_array() && expression.type().bytes() == operands.back().type().bytes())))
    return address_of(operands.back());
  const Node named =
      kind == CXCursor_DeclRefExpr || kind == CXCursor_MemberRefExpr ? expression.referenced() : expression;
  if (named.kind() == CXCursor_VarDecl || named.kind() == CXCursor_ParmDecl) return variable_address(named);
  if (named.kind() == CXCursor_FieldDecl) return member_address(expression);
  if (kind == CXCursor_ArraySubscriptExpr) {
    const Value base = evaluate(operands.front());
    return base.moved_by(evaluate(operands.back()).number());
  }
  if (kind == CXCursor_UnaryOperator && expression.unary_operator() == CXUnaryOperator_Deref)
    return evaluate(operands.front());
  if (kind == CXCursor_ConditionalOperator) return evaluate_choice(expression, &Interpreter::address_of);
  if (kind == CXCursor_CallExpr && expression.referenced().result_type().is_reference())
    return call(expression);
  return temporary(expression, evaluate(expression));
}

Value Interpreter::initial_value(const Type& type, const Node& initializer) {
  if (type.is_reference()) return address_of(initializer);
  if (initializer.kind() == CXCursor_InitListExpr) return list_value(type, initializer);
  // A string that fills an array is no pointer.
  const Value value = evaluate(initializer);
  return type.is_array() ? Value() : value;
}

/// libclang shows the list as it was written: without conversions, and with the braces that were left out.
Value Interpreter::list_value(const Type& type, const Node& list) {
  const std::vector<Node> items = list.operands();
  if (!type.is_array() && !type.is_record())
    return items.empty() ? Value::of(0) : converted(evaluate(items.front()), type);
  const std::vector<Node> fields = type.fields();
  bool is_plain = type.is_array() ||
                  (items.size() <= fields.size() && !type.declaration().has_child(CXCursor_CXXBaseSpecifier));
  Value whole = default_value(fields);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::vector<Node> parts = items[i].children();
    const bool is_designated = items[i].kind() == CXCursor_UnexposedExpr && parts.size() == 2 &&
                               parts[0].kind() == CXCursor_MemberRef;
    if (!is_plain) {
      evaluate(items[i]);
    } else if (is_designated) {
      whole.parts[parts[0].name()] = initial_value(parts[0].referenced().type(), parts[1]);
    } else {
      const Type part = type.is_array() ? type.element() : fields[i].type();
      const bool is_braced = items[i].kind() == CXCursor_InitListExpr;
      is_plain = (is_braced || (part.is_record() == items[i].type().is_record() && !part.is_array())) &&
                 (items[i].kind() != CXCursor_UnexposedExpr || parts.size() < 2);
      whole.parts[type.is_array() ? fmt::format("[{}]", i) : fields[i].name()] =
          converted(initial_value(part, items[i]), part);
    }
  }
  // dim3{256} and its like call a constructor, which is not shown here.
  if (type.is_record() && type.declaration().has_child(CXCursor_Constructor))
    whole.kind = Value::Kind::Unknown;
  return is_plain ? whole : Value();
}

Value Interpreter::evaluate_name(const Node& expression) {
  const Node named = expression.referenced();
  if (named.is_function()) return {.kind = Value::Kind::Function, .function = named};
  const bool is_variable = named.kind() == CXCursor_VarDecl || named.kind() == CXCursor_ParmDecl;
  const bool may_be_constant = is_variable ? named.type().is_const() : named.kind() != CXCursor_FieldDecl;
  if (const auto constant =
          may_be_constant && expression.type().is_integer() ? expression.constant() : std::nullopt)
    return Value::of(constant);
  return is_variable || named.kind() == CXCursor_FieldDecl ? read(expression, address_of(expression))
                                                           : Value();
}

Value Interpreter::evaluate_unary(const Node& expression) {
  const Node operand = expression.operands().front();
  const Type type = expression.type();
  const CXUnaryOperatorKind kind = expression.unary_operator();
  switch (kind) {
    case CXUnaryOperator_AddrOf:
      return operand.type().is_function() ? evaluate(operand) : address_of(operand);
    case CXUnaryOperator_Deref:
      return type.is_function() ? evaluate(operand) : read(expression, evaluate(operand));
    case CXUnaryOperator_Minus:
      return converted(combined(CXBinaryOperator_Sub, Value::of(0), evaluate(operand), type), type);
    case CXUnaryOperator_Not:
      return converted(combined(CXBinaryOperator_Xor, Value::of(-1), evaluate(operand), type), type);
    case CXUnaryOperator_LNot: return combined(CXBinaryOperator_EQ, evaluate(operand), Value::of(0), type);
    case CXUnaryOperator_PostInc:
    case CXUnaryOperator_PostDec:
    case CXUnaryOperator_PreInc:
    case CXUnaryOperator_PreDec: {
      const Value address = address_of(operand);
      const Value before = read(operand, address);
      const bool adds = kind == CXUnaryOperator_PostInc || kind == CXUnaryOperator_PreInc;
      const Value after = converted(
          combined(adds ? CXBinaryOperator_Add : CXBinaryOperator_Sub, before, Value::of(1), type), type);
      state_.store(address, after);
      return kind == CXUnaryOperator_PostInc || kind == CXUnaryOperator_PostDec ? before : after;
    }
    default: return evaluate(operand);
  }
}

Value Interpreter::evaluate_binary(const Node& expression) {
  const std::vector<Node> operands = expression.operands();
  const Node& left = operands.front();
  const Node& right = operands.back();
  const CXBinaryOperatorKind kind = expression.binary_operator();
  if (kind == CXBinaryOperator_LAnd || kind == CXBinaryOperator_LOr) {
    const bool settles = kind == CXBinaryOperator_LOr;
    const std::optional<bool> first = evaluate(left).truth();
    Value result = Value::unset();
    branch(
        first ? std::optional(*first == settles) : first, [&] { result = Value::of(settles ? 1 : 0); },
        [&] { result = join(result, evaluate(right)); });
    return result;
  }
  if (kind == CXBinaryOperator_Assign || expression.kind() == CXCursor_CompoundAssignOperator) {
    Value value = initial_value(left.type(), right);
    const Value address = address_of(left);
    const Value before = read(left, address);
    if (kind != CXBinaryOperator_Assign)
      value = converted(combined(without_assignment(kind), before, value, left.type()), left.type());
    // What is copied from an unset value is no longer free to be another path's.
    state_.store(address, value == Value::unset() ? Value() : value);
    return value;
  }
  const Value first = evaluate(left);
  Value second = evaluate(right);
  if (kind == CXBinaryOperator_Comma) return second;
  // No index is below a count of 0, so a kernel that is launched with one touches nothing.
  if (launch_ != nullptr && first.kind == Value::Kind::Unknown && second.number() == 0 && !right.constant() &&
      (kind == CXBinaryOperator_LT || kind == CXBinaryOperator_GE))
    return Value::of(kind == CXBinaryOperator_GE ? 1 : 0);
  // The distance between two pointers is no pointer.
  if (left.type().is_pointer() && right.type().is_pointer() && kind == CXBinaryOperator_Sub) return {};
  return converted(combined(kind, first, second, left.type()), expression.type());
}

Value Interpreter::evaluate_choice(const Node& expression, Value (Interpreter::*side)(const Node&)) {
  const std::vector<Node> operands = expression.operands();
  Value result = Value::unset();
  branch(
      evaluate(operands.at(0)).truth(), [&] { result = (this->*side)(operands.at(1)); },
      [&] { result = join(result, (this->*side)(operands.at(2))); });
  return result;
}

Value Interpreter::evaluate_new(const Node& expression) {
  const Type type = expression.type().element();
  Value content = Value::unset();
  bool is_placed = false;
  for (const Node& operand : expression.operands()) {
    const Value value = evaluate(operand);
    if (operand.kind() == CXCursor_CallExpr && type.is_record() && operand.type().is_record()) {
      content.parts["[0]"] = value;
    } else if (operand.type().is_pointer() || operand.type().is_record()) {
      is_placed = true;
    } else if (!type.is_pointer()) {
      content.kind = Value::Kind::Unknown;
    }
  }
  const bool is_plain = !is_placed && !has_own_allocator(type.declaration());
  return allocate(expression, is_plain ? MemoryKind::Pageable : MemoryKind::Unknown, "from new", content);
}

/// A closure's parts are pointers to its captures, under the keys that Frame::variables has.
Value Interpreter::evaluate_lambda(const Node& expression) {
  const std::vector<Node> fields = expression.type().fields();
  const bool copies =
      std::ranges::none_of(fields, [](const Node& field) { return field.type().is_reference(); });
  const std::uintptr_t own_class = frame().function.parent().id();
  const auto captures_this = [&](bool by_pointer) {
    return std::ranges::any_of(fields, [&](const Node& field) {
      return (by_pointer ? field.type().element() : field.type()).declaration().id() == own_class;
    });
  };
  std::set<std::string> keys;
  collect_named_variables(expression, keys);
  Value closure;
  int slot = 0;
  for (const auto& [key, address] : frame().variables) {
    const bool is_this = key == "this";
    if (is_this && captures_this(true)) {
      closure.parts[key] = address;
    } else if (is_this ? captures_this(false) : keys.contains(key)) {
      closure.parts[key] = copies || is_this ? temporary(expression, state_.load(address), ++slot) : address;
    }
  }
  return closure;
}

Value Interpreter::variable_address(const Node& variable) {
  if (variable.has_static_storage()) return global_address(variable);
  const auto found = frame().variables.find(std::to_string(variable.id()));
  return found != frame().variables.end() ? found->second : Value();
}

Value Interpreter::global_address(const Node& variable) {
  if (variable.type().is_reference() || variable.has_child(CXCursor_CUDASharedAttr)) return {};
  const bool is_managed = variable.has_child(CXCursor_AnnotateAttr);
  const bool is_devices =
      variable.has_child(CXCursor_CUDADeviceAttr) || variable.has_child(CXCursor_CUDAConstantAttr);
  // A kernel has its own copy of each constant, and of each __device__ variable.
  if (launch_ != nullptr && !is_managed) return {};
  const int id = id_for(variable, 0);
  if (is_devices && !is_managed && !variable.type().is_const()) device_variables_.try_emplace(id, variable);
  if (state_.find(id) == nullptr) {
    const std::string name = printable(variable.name());
    const Node initializer = variable.definition().initializer();
    const bool is_constant =
        variable.type().is_const() && initializer.exists() && !variable.type().is_array();
    Object object{
        .memory = is_managed ? MemoryKind::Managed : MemoryKind::Pageable,
        .origin =
            is_devices && !variable.type().is_const()
                ? fmt::format(
                      "the host's address for '{}', which only cudaGetSymbolAddress turns into the device's",
                      name)
                : fmt::format("the variable '{}'", name),
        .where = variable.where(),
        .is_global = !is_constant,
        .is_private = variable.type().is_pointer() && variable.definition().in_main_file() &&
                      writes_.contains(variable.id()) && writes_.at(variable.id()) == 1,
        .escaped = !sees_all_ && !is_devices};
    state_.put(id, object);
    if (is_constant) state_.store(Value::pointer_to({id}), initial_value(variable.type(), initializer));
  }
  return Value::pointer_to({id});
}

Value Interpreter::object_address(const Node& member_expression) {
  const std::vector<Node> operands = member_expression.operands();
  if (operands.empty()) return frame().variables["this"];
  return operands.front().type().is_pointer() ? evaluate(operands.front()) : address_of(operands.front());
}

Value Interpreter::member_address(const Node& expression) {
  const Node field = expression.referenced();
  const Value address = object_address(expression).into(field.name());
  return field.type().is_reference() ? state_.load(address) : address;
}

Value Interpreter::read(const Node& expression, const Value& address) {
  // A parameter that is declared as an array is a pointer.
  const bool is_parameter = expression.kind() == CXCursor_DeclRefExpr &&
                            expression.referenced().kind() == CXCursor_ParmDecl &&
                            !expression.referenced().type().is_reference();
  if (expression.type().is_array() && !is_parameter) return address.into("[0]");
  access(expression, address);
  if (launch_ == nullptr && state_.reached && address.places.size() == 1)
    check_device_variable(expression, address.places.begin()->object);
  return state_.load(address);
}

void Interpreter::check_device_variable(const Node& expression, int object) {
  const auto found = device_variables_.find(object);
  if (found == device_variables_.end()) return;
  const Node& variable = found->second;
  // The host's copy serves some programs: as a table that both sides start with, or to hold a pointer.
  const bool may_be_meant =
      variable.type().is_pointer() || frame().function.has_child(CXCursor_CUDADeviceAttr) ||
      (variable.has_child(CXCursor_CUDAConstantAttr) && variable.definition().initializer().exists());
  seen_.host_use(expression.where(), variable, !may_be_meant);
}

void Interpreter::access(const Node& expression, const Value& pointer) {
  if (!state_.reached) return;
  if (launch_ == nullptr) {
    if (const Object* object = object_in(MemoryKind::Device, pointer))
      seen_.host_access(expression.where(), *object);
  } else if (const Object* object = object_in(MemoryKind::Pageable, pointer)) {
    Observations::kernel_access(expression.where(), *object, *launch_);
  }
}

}  // namespace kernfit::host
