#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kernfit::cli {

struct Flag {
  /// Without the dashes. "define,D" also gives the short form -D.
  std::string name;
  /// What the help calls its value; empty for a switch.
  std::string value;
  std::string help;
  bool repeats = false;

  [[nodiscard]] std::string long_name() const { return name.substr(0, name.find(',')); }
};

/// A command's parsed words. Every fault is an InputError that names the flag.
class Arguments {
 public:
  Arguments(const std::vector<std::string>& words, const std::vector<Flag>& flags);

  [[nodiscard]] const std::vector<std::string>& positional() const { return positional_; }
  void expect_no_positional() const;
  [[nodiscard]] bool has(const std::string& flag) const { return values_.contains(flag); }
  [[nodiscard]] std::vector<std::string> all(const std::string& flag) const;
  [[nodiscard]] std::optional<std::string> text(const std::string& flag) const;
  [[nodiscard]] std::string required(const std::string& flag) const;
  [[nodiscard]] std::optional<std::int64_t> integer(const std::string& flag, std::int64_t least,
                                                    std::int64_t most = INT32_MAX) const;
  /// `90s`, `5m`, `1h30m`, or plain seconds.
  [[nodiscard]] std::optional<std::chrono::duration<double>> duration(const std::string& flag) const;

 private:
  std::vector<std::string> positional_;
  std::map<std::string, std::vector<std::string>> values_;
};

std::string help_text(const std::vector<Flag>& flags);

}  // namespace kernfit::cli
