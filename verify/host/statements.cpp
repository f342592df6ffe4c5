#include <algorithm>

#include "core/text.h"
#include "verify/host/interpreter.h"

namespace kernfit::host {
namespace {

/// Values only become less known from round to round, so a loop is at rest after a few.
constexpr int kMostRounds = 6;

bool is_declaration(const Node& node) {
  return node.kind() == CXCursor_DeclStmt || node.kind() == CXCursor_VarDecl;
}

bool has_case_for(const Node& statement, std::int64_t value) {
  const CXCursorKind kind = statement.kind();
  if (kind != CXCursor_CompoundStmt && kind != CXCursor_CaseStmt && kind != CXCursor_DefaultStmt)
    return false;
  const std::vector<Node> children = statement.children();
  if (kind == CXCursor_CaseStmt && children.front().constant() == value) return true;
  return std::ranges::any_of(children, [&](const Node& child) { return has_case_for(child, value); });
}

}  // namespace

void Interpreter::execute(const Node& statement) {
  const Step step(*this);
  switch (statement.kind()) {
    // A jump may lead into these.
    case CXCursor_CompoundStmt:
    case CXCursor_UnexposedStmt:
      for (const Node& child : statement.children()) execute(child);
      return;
    case CXCursor_CaseStmt:
    case CXCursor_DefaultStmt:
    case CXCursor_LabelStmt: return execute_label(statement);
    default:
      if (state_.reached) execute_reached(statement);
  }
}

void Interpreter::execute_reached(const Node& statement) {
  if (statement.is_expression()) return static_cast<void>(evaluate(statement));
  const std::vector<Node> children = statement.children();
  switch (statement.kind()) {
    case CXCursor_DeclStmt:
      for (const Node& child : children) execute(child);
      return;
    case CXCursor_VarDecl:
      if (statement.has_static_storage()) return;
      return declare(statement, statement.initializer().exists()
                                    ? initial_value(statement.type(), statement.initializer())
                                    : Value::unset());
    case CXCursor_IfStmt: return execute_if(statement);
    case CXCursor_ForStmt:
    case CXCursor_WhileStmt: return execute_for(statement);
    case CXCursor_CXXForRangeStmt: return execute_range_for(statement);
    case CXCursor_DoStmt: {
      // The condition is tested after the body, and leaves the loop as a break does.
      const auto test = [&] {
        const std::optional<bool> again = evaluate(children.back()).truth();
        if (again != true) frame().loops.back().breaks.join(state_);
        if (again == false) state_ = State::unreached();
      };
      return loop([] { return true; }, children.front(), test);
    }
    case CXCursor_SwitchStmt: return execute_switch(statement);
    case CXCursor_CXXTryStmt: return execute_try(statement);
    case CXCursor_GCCAsmStmt:
      for (const Node& operand : statement.operands()) state_.forget(address_of(operand));
      return;
    default: return execute_jump(statement);
  }
}

void Interpreter::declare(const Node& variable, const Value& value) {
  const std::string key = std::to_string(variable.id());
  if (variable.type().is_reference()) {
    frame().variables[key] = value;
    return;
  }
  const int id = id_for(variable, frame().context);
  state_.put(id, {launch_ != nullptr ? MemoryKind::Unknown : MemoryKind::Pageable,
                  fmt::format("the variable '{}'", printable(variable.name())), variable.where(), value});
  if (frame().variables.insert_or_assign(key, Value::pointer_to({id})).second) frame().locals.push_back(id);
}

void Interpreter::branch(std::optional<bool> condition, const std::function<void()>& then,
                         const std::function<void()>& otherwise) {
  if (condition) return *condition ? then() : otherwise();
  const bool was_conditional = std::exchange(state_.conditional, true);
  const int ends_before = early_ends_;
  State other = state_;
  then();
  std::swap(state_, other);
  otherwise();
  state_.join(other);
  state_.conditional = was_conditional || early_ends_ != ends_before;
}

void Interpreter::execute_if(const Node& statement) {
  std::vector<Node> children = statement.children();
  while (children.size() > 3 || (children.size() > 2 && is_declaration(children.front()))) {
    execute(children.front());
    children.erase(children.begin());
  }
  if (children.size() < 2) return;
  branch(
      evaluate(children[0]).truth(), [&] { execute(children[1]); },
      [&] {
        if (children.size() > 2) execute(children[2]);
      });
}

void Interpreter::loop(const std::function<std::optional<bool>()>& condition, const Node& body,
                       const std::function<void()>& step) {
  const bool was_conditional = state_.conditional;
  const int ends_before = early_ends_;
  frame().loops.emplace_back();
  State head = state_;
  for (int round = 0; round <= kMostRounds; ++round) {
    const std::optional<bool> enters = condition();
    if (enters != true) frame().loops.back().breaks.join(state_);
    if (enters == false) break;
    execute(body);
    state_.join(std::exchange(frame().loops.back().continues, State::unreached()));
    if (state_.reached) step();
    state_.join(head);
    if (state_ == head) break;
    if (round == kMostRounds - 1) state_.forget_all();
    head = state_;
  }
  state_ = std::move(frame().loops.back().breaks);
  state_.conditional = was_conditional || early_ends_ != ends_before;
  frame().loops.pop_back();
}

void Interpreter::execute_for(const Node& statement) {
  std::vector<Node> header = statement.children();
  const Node body = header.back();
  header.pop_back();
  // libclang leaves out the parts that are absent, so those of a shorter header cannot be told apart.
  const bool is_while = statement.kind() == CXCursor_WhileStmt;
  const bool is_whole = !is_while && header.size() == 3 && header[1].is_expression();
  if (is_whole || (!is_while && !header.empty() && header.front().kind() == CXCursor_DeclStmt)) {
    execute(header.front());
    header.erase(header.begin());
  }
  if (is_whole) return loop([&] { return evaluate(header[0]).truth(); }, body, [&] { execute(header[1]); });
  const auto condition = [&]() -> std::optional<bool> {
    if (header.empty()) return true;
    if (is_while && header.size() == 1) return evaluate(header[0]).truth();
    const State before = state_;
    for (const Node& part : header) execute(part);
    state_.join(before);
    return std::nullopt;
  };
  loop(condition, body, [] {});
}

void Interpreter::execute_range_for(const Node& statement) {
  const std::vector<Node> children = statement.children();
  Value element;
  if (children.size() == 3 && children[1].is_expression()) {
    const Value range = address_of(children[1]);
    // A container's value is a pointer to its elements.
    const bool is_array = children[1].type().is_array() || children[1].type().name() == "array";
    element = is_array ? range.into(Place::kAnyElement) : state_.load(range).moved_by(std::nullopt);
  }
  const auto next = [&]() -> std::optional<bool> {
    if (children[0].kind() == CXCursor_VarDecl)
      declare(children[0], children[0].type().is_reference() ? element : state_.load(element));
    return std::nullopt;
  };
  loop(next, children.back(), [] {});
}

void Interpreter::execute_switch(const Node& statement) {
  const std::vector<Node> children = statement.children();
  if (children.size() < 2) return;
  for (std::size_t i = 0; i + 2 < children.size(); ++i) execute(children[i]);
  const std::optional<std::int64_t> value = evaluate(children[children.size() - 2]).number();
  const bool was_conditional = state_.conditional;
  const int ends_before = early_ends_;
  state_.conditional |= !value;
  frame().switches.push_back(
      {std::exchange(state_, State::unreached()), value, value && has_case_for(children.back(), *value)});
  frame().loops.emplace_back();
  execute(children.back());

  const Jumps jumps = std::move(frame().loops.back());
  frame().loops.pop_back();
  state_.join(jumps.breaks);
  if (!frame().switches.back().has_matched) state_.join(frame().switches.back().entry);
  frame().switches.pop_back();
  if (!frame().loops.empty()) frame().loops.back().continues.join(jumps.continues);
  state_.conditional = was_conditional || early_ends_ != ends_before;
}

void Interpreter::execute_label(const Node& label) {
  const std::vector<Node> children = label.children();
  if (label.kind() == CXCursor_LabelStmt) {
    state_.join(std::exchange(frame().labels[label.name()], std::nullopt).value_or(State::unreached()));
  } else if (!frame().switches.empty()) {
    Switch& enclosing = frame().switches.back();
    const bool is_taken = label.kind() == CXCursor_DefaultStmt
                              ? !std::exchange(enclosing.has_matched, true)
                              : !enclosing.value || children.front().constant() == enclosing.value;
    if (is_taken) state_.join(enclosing.entry);
  }
  if (!children.empty()) execute(children.back());
}

void Interpreter::execute_jump(const Node& jump) {
  const CXCursorKind kind = jump.kind();
  if (kind == CXCursor_ReturnStmt) {
    const std::vector<Node> operands = jump.operands();
    const Value result =
        operands.empty() ? Value() : initial_value(frame().function.result_type(), operands.front());
    if (state_.reached) frame().result = join(frame().result, result);
    frame().returned.join(state_);
  } else if ((kind == CXCursor_BreakStmt || kind == CXCursor_ContinueStmt) && !frame().loops.empty()) {
    (kind == CXCursor_BreakStmt ? frame().loops.back().breaks : frame().loops.back().continues).join(state_);
  } else if (kind == CXCursor_GotoStmt) {
    std::optional<State>& ahead =
        frame().labels.try_emplace(jump.children().front().name(), State::unreached()).first->second;
    ahead ? ahead->join(state_) : seen_.give_up(frame().function, "it has a goto that leads back");
  } else {
    return;
  }
  ++early_ends_;
  state_ = State::unreached();
}

void Interpreter::execute_try(const Node& statement) {
  const std::vector<Node> children = statement.children();
  State thrown = state_;
  execute(children.front());
  thrown.join(state_);
  thrown.conditional = true;
  for (const Node& handler : std::span(children).subspan(1)) {
    State others = std::exchange(state_, thrown);
    execute(handler.children().back());
    state_.conditional = others.conditional;
    state_.join(others);
  }
}

void Interpreter::end_path() {
  ++early_ends_;
  ++exits_;
  state_ = State::unreached();
}

}  // namespace kernfit::host
