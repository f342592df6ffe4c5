#include <fmt/format.h>

#include <array>

#include "core/text.h"
#include "kernels/ir/lower.h"
#include "kernels/ops/conv2d/conv2d.h"
#include "kernels/ops/operation.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

struct Operator {
  std::string_view name;
  OperationPtr (*parse)(std::string_view keys);
};

constexpr std::array kOperators = {
    Operator{"conv2d", parse_conv2d},
};

constexpr std::size_t kLongestWorkload = 1024;

}  // namespace

OperationPtr parse_workload(std::string_view text) {
  if (text.size() > kLongestWorkload) {
    throw InputError(fmt::format("a workload has at most {} characters", kLongestWorkload));
  }
  const std::size_t colon = text.find(':');
  const std::string_view name = trim(text.substr(0, colon));
  std::vector<std::string> names;
  for (const Operator& known : kOperators) {
    names.emplace_back(known.name);
    if (name_key(name) != name_key(known.name)) continue;
    try {
      return known.parse(colon == std::string_view::npos ? "" : text.substr(colon + 1));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", printable(trim(text)), error.what()));
    }
  }
  throw InputError(fmt::format("unknown operator '{}'; {}", printable(name), suggest(name, names)));
}

Outcome<Program> lower(const Operation& operation, const Schedule& schedule) {
  return lower(operation.program(), schedule,
               [&](const Stage& stage) { return operation.fit_routine(stage); });
}

}  // namespace kernfit
