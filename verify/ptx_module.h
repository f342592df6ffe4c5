#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kernfit {

struct SourceLine {
  std::string file;
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

/// What a kernel, with every function that it can call, does.
struct PtxKernel {
  /// Such as "%tid.x" and "%laneid".
  std::set<std::string> special_registers;
  /// Each with its modifiers, such as "st.global.f32", and the source line of its first use.
  std::map<std::string, SourceLine> instructions;
  /// The functions and variables that it names.
  std::set<std::string> symbols;
  std::set<SourceLine> lines;
  SourceLine start;
  /// Whether it calls through a pointer, or a function that is not in the module.
  bool calls_unknown_code = false;
  /// Whether one of the functions calls itself.
  bool recursive = false;
};

/// As much of a PTX file's structure as the verifier needs. It checks nothing: that is the assembler's job.
class PtxModule {
 public:
  struct Variable {
    std::string name;
    std::int64_t bytes = 0;
  };

  explicit PtxModule(std::string_view text);

  /// Such as "sm_90a"; empty for a text that is no PTX.
  [[nodiscard]] const std::string& target() const { return target_; }
  [[nodiscard]] const std::vector<std::string>& kernel_names() const { return kernel_names_; }
  [[nodiscard]] PtxKernel kernel(const std::string& name) const;

  /// The variables of a state space such as ".shared", the largest first.
  [[nodiscard]] std::vector<Variable> variables(const std::string& space) const;

  /// The source line that a line of the PTX came from, where the PTX says.
  [[nodiscard]] SourceLine origin_of(int ptx_line) const;

 private:
  /// A file's number, and a line.
  using Location = std::pair<int, int>;

  struct Function {
    std::set<std::string> words;
    std::map<std::string, Location> instructions;
    std::set<Location> lines;
    Location start;
    bool defined = false;
  };

  struct Cursor {
    Function* function = nullptr;
    int depth = 0;
    Location location;
    /// A statement goes on until its semicolon, across lines.
    bool in_statement = false;
  };

  bool read_line_directive(const std::vector<std::string_view>& words, std::string_view line, int number,
                           Cursor& cursor);
  void read_declaration(const std::vector<std::string_view>& words, Cursor& cursor);
  static void read_code(std::string_view word, Cursor& cursor);
  [[nodiscard]] SourceLine source_line(Location location) const;

  std::string target_;
  std::vector<std::string> kernel_names_;
  std::map<std::string, Function> functions_;
  std::multimap<std::string, Variable> variables_;
  std::map<int, std::string> files_;
  std::map<int, Location> origins_;
};

}  // namespace kernfit
