#pragma once

// Tunes a CUDA kernel of your own from C++, as `kernfit tune problem.json` does. Link kernfit::api.

#include <array>
#include <chrono>
#include <ranges>
#include <type_traits>
#include <vector>

#include "kernfit/config.h"
#include "kernfit/errors.h"
#include "kernfit/measurement.h"
#include "kernfit/verdict.h"

namespace kernfit {

/// Each member means what the flag of its name means to `kernfit tune`.
struct TuneSettings {
  std::optional<std::int64_t> trials;
  std::optional<std::chrono::duration<double>> time;
  std::uint64_t seed = 0;
  std::string strategy = "default";
  std::string log = "kernfit.db";
  std::string target;
  std::vector<std::string> remotes;
  std::string key_file;
  /// The kernfit program, in which kernels are compiled and run. By default, the one built with this library,
  /// or else the one on the PATH.
  std::string program;
};

struct Tuned {
  /// Nothing where no config was valid; `cause` then says why.
  std::optional<Config> best;
  std::optional<Finding> cause;
  double time_us = 0;
  Mode mode = Mode::Measured;
  std::map<Verdict, std::int64_t> verdicts;
  /// What outputs were compared with, if there were no expected ones.
  std::string notice;
};

/// Sizes and conditions are Python expressions over the parameters. Arguments come in the kernel's order, and
/// their data is copied.
class UserKernel {
 public:
  UserKernel(std::string file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  /// A macro of the source. The first value is its default.
  UserKernel& parameter(std::string name, std::vector<KnobValue> values);
  UserKernel& condition(std::string expression);
  UserKernel& block(std::string x, std::string y = "1", std::string z = "1");
  /// In blocks.
  UserKernel& grid(std::string x, std::string y = "1", std::string z = "1");
  UserKernel& shared_bytes(std::string dynamic);
  UserKernel& compiler_option(std::string option);

  template <class Number>
  UserKernel& scalar(const std::string& name, Number value) {
    return add(
        {.role = Role::Scalar, .name = name, .type = type_of<Number>(), .value = static_cast<double>(value)});
  }
  UserKernel& input(std::string name, const std::ranges::contiguous_range auto& data) {
    return add(array_of(Role::Input, std::move(name), data));
  }
  /// Fills the `__constant__` variable of this name, and is no parameter of the kernel.
  UserKernel& constant(std::string name, const std::ranges::contiguous_range auto& data) {
    return add(array_of(Role::Constant, std::move(name), data));
  }
  /// Each run starts from `data`.
  UserKernel& output(std::string name, const std::ranges::contiguous_range auto& data) {
    return add(array_of(Role::Output, std::move(name), data));
  }
  /// What the output of this name must become. Without any, configs are compared with the default config.
  UserKernel& expect(std::string name, const std::ranges::contiguous_range auto& data,
                     std::optional<double> absolute_tolerance = {}) {
    Argument expected = array_of(Role::Expected, std::move(name), data);
    expected.value = absolute_tolerance;
    return add(std::move(expected));
  }

  /// Throws InputError for a mistake in the description, and EnvironmentError for a broken set-up.
  [[nodiscard]] Tuned tune(const TuneSettings& settings = {}) const;

 private:
  friend class T1Writer;

  enum class Role { Scalar, Input, Constant, Output, Expected };

  struct Argument {
    Role role = Role::Input;
    std::string name;
    std::string type;
    std::size_t count = 0;
    std::string bytes;
    /// A scalar's value, or an expected output's tolerance.
    std::optional<double> value;
  };

  template <class Number>
  static std::string type_of() {
    static_assert(std::is_arithmetic_v<Number> && sizeof(Number) <= 8,
                  "arguments hold integers, floats or doubles");
    if (std::is_floating_point_v<Number>) return sizeof(Number) == 4 ? "float" : "double";
    return (std::is_signed_v<Number> ? "int" : "uint") + std::to_string(8 * sizeof(Number));
  }

  template <class Range, class Number = std::ranges::range_value_t<Range>>
  static Argument array_of(Role role, std::string name, const Range& data) {
    const std::size_t count = std::ranges::size(data);
    return {role,
            std::move(name),
            type_of<Number>(),
            count,
            {reinterpret_cast<const char*>(std::ranges::data(data)), count * sizeof(Number)}};
  }

  UserKernel& add(Argument argument);

  std::string file_;
  std::string name_;
  std::vector<std::pair<std::string, std::vector<KnobValue>>> parameters_;
  std::vector<std::string> conditions_;
  std::array<std::string, 3> block_ = {"1", "1", "1"};
  std::array<std::string, 3> grid_ = {"1", "1", "1"};
  std::string shared_bytes_ = "0";
  std::vector<std::string> options_;
  std::vector<Argument> arguments_;
};

}  // namespace kernfit
