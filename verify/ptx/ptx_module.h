#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "verify/ptx/statements.h"
#include "verify/source_line.h"

namespace kernfit {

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
  /// A function that calls itself, directly or through others; empty where there is none.
  std::string recursive;
  bool uses_dynamic_shared = false;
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
  /// 8050 for `.version 8.5`; 0 where there is none.
  [[nodiscard]] std::int64_t version() const { return version_; }
  [[nodiscard]] const std::vector<std::string>& kernel_names() const { return kernel_names_; }
  [[nodiscard]] PtxKernel kernel(const std::string& name) const;
  /// The function's own body.
  [[nodiscard]] std::vector<PtxStatement> statements(const std::string& name) const;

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
    bool is_kernel = false;
    /// Within `text_`, and the number of its first line.
    std::size_t body_start = 0;
    std::size_t body_end = 0;
    int body_line = 0;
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
  void read_variables(const std::vector<std::string_view>& words);
  void read_declaration(const std::vector<std::string_view>& words, Cursor& cursor);
  static void read_code(std::string_view word, Cursor& cursor);
  [[nodiscard]] SourceLine source_line(Location location) const;
  [[nodiscard]] std::string recursive_function(const std::string& kernel) const;

  /// Without comments.
  std::string text_;
  std::string target_;
  std::int64_t version_ = 0;
  std::set<std::string> dynamic_shared_;
  std::vector<std::string> kernel_names_;
  std::map<std::string, Function> functions_;
  std::multimap<std::string, Variable> variables_;
  std::map<int, std::string> files_;
  std::map<int, Location> origins_;
};

}  // namespace kernfit
