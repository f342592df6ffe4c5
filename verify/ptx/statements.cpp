#include "verify/ptx/statements.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "core/text.h"

namespace kernfit {
namespace {

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_$%.:", {&letter, 1});
}

class StatementReader {
 public:
  explicit StatementReader(int line) : line_(line) {}

  std::vector<PtxStatement> read(std::string_view text) && {
    while (!text.empty()) {
      auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_letter) - text.begin());
      if (text.substr(0, length) == ".loc") {
        // This directive has no semicolon.
        length = std::min(text.find('\n'), text.size());
      } else if (length > 0) {
        read_word(text.substr(0, length));
      } else {
        read_mark(text.front());
      }
      text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    // A branch may come before its label.
    for (const auto& [index, scope] : branches_)
      statements_[index].sources.front() = scoped(statements_[index].sources.front(), scope);
    return std::move(statements_);
  }

 private:
  [[nodiscard]] std::string scoped(std::string_view name, int scope) const {
    std::string inner = fmt::format("{}#{}", name, scope);
    return declared_.contains(inner) ? inner : std::string(name);
  }

  std::string declare(std::string_view name) {
    if (depth_ > 0) declared_.insert(fmt::format("{}#{}", name, scope_));
    return scoped(name, scope_);
  }

  void read_word(std::string_view word) {
    if (current_.opcode.empty() && word.ends_with(':')) {
      statements_.push_back({.label = declare(word.substr(0, word.size() - 1))});
    } else if (std::exchange(expects_predicate_, false)) {
      current_.predicate = name_of(word);
    } else if (current_.opcode.empty()) {
      current_.opcode = word;
      current_.line = line_;
      in_results_ =
          !current_.is({"bra", "brx", "call", "bar", "barrier", "nanosleep"}) || current_.has_modifier("red");
    } else if (current_.opcode.starts_with(".reg")) {
      declare(word);
    } else {
      (in_address_ ? current_.address : (in_results_ ? current_.results : current_.sources))
          .push_back(name_of(word));
    }
  }

  [[nodiscard]] std::string name_of(std::string_view word) const {
    return depth_ > 0 ? scoped(word, scope_) : std::string(word);
  }

  void read_mark(char mark) {
    const bool in_statement = !current_.opcode.empty();
    switch (mark) {
      case '\n': ++line_; break;
      case '@': expects_predicate_ = true; break;
      case '[': in_address_ = true; break;
      case ']': in_address_ = false; break;
      case ',': in_results_ = in_results_ && in_vector_; break;
      case '-':
        if (in_address_) current_.address.emplace_back("-");
        break;
      case '{':
        in_vector_ = in_statement;
        if (!in_statement && depth_++ == 0) ++scope_;
        break;
      case '}':
        in_vector_ = false;
        if (!in_statement && depth_ > 0) --depth_;
        break;
      case ';': end_statement(); break;
      default: break;
    }
  }

  void end_statement() {
    PtxStatement statement = std::exchange(current_, {});
    in_address_ = in_vector_ = false;
    if (statement.opcode.empty() || statement.opcode.starts_with('.')) return;
    if (depth_ > 0 && statement.is({"bra"}) && !statement.sources.empty())
      branches_.emplace_back(statements_.size(), scope_);
    statements_.push_back(std::move(statement));
  }

  std::vector<PtxStatement> statements_;
  PtxStatement current_;
  int line_;
  int depth_ = 0;
  /// Counts the outermost pairs of braces.
  int scope_ = 0;
  std::set<std::string> declared_;
  std::vector<std::pair<std::size_t, int>> branches_;
  bool expects_predicate_ = false;
  bool in_results_ = false;
  bool in_address_ = false;
  bool in_vector_ = false;
};

}  // namespace

bool PtxStatement::is(std::initializer_list<std::string_view> names) const {
  return std::ranges::count(names, std::string_view(opcode).substr(0, opcode.find('.'))) > 0;
}

bool PtxStatement::has_modifier(std::string_view modifier) const {
  for (std::size_t dot = opcode.find('.'); dot != std::string::npos; dot = opcode.find('.', dot + 1)) {
    const std::string_view rest = std::string_view(opcode).substr(dot + 1);
    if (rest.substr(0, rest.find_first_of(".:")) == modifier) return true;
  }
  return false;
}

std::vector<PtxStatement> read_statements(std::string_view body, int first_line) {
  return StatementReader(first_line).read(body);
}

}  // namespace kernfit
