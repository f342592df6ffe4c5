#include <fmt/format.h>

#include <array>

#include "core/text.h"
#include "kernels/ir/lower.h"
#include "kernels/ops/attention/attention.h"
#include "kernels/ops/conv2d/conv2d.h"
#include "kernels/ops/conv_transpose/conv_transpose.h"
#include "kernels/ops/matmul/matmul.h"
#include "kernels/ops/nms/nms.h"
#include "kernels/ops/operation.h"
#include "kernels/ops/pool2d/pool2d.h"
#include "kernels/ops/rows/rows.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

struct Operator {
  std::string_view name;
  OperationPtr (*parse)(std::string_view keys);
};

constexpr std::array kOperators = {
    Operator{"attention", parse_attention},
    Operator{"conv2d", parse_conv2d},
    Operator{"conv_transpose", parse_conv_transpose},
    Operator{"layer_norm", parse_layer_norm},
    Operator{"matmul", parse_matmul},
    Operator{"nms", parse_nms},
    Operator{"pool2d", parse_pool2d},
    Operator{"softmax", parse_softmax},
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

OperationPtr try_parse_workload(std::string_view text) {
  try {
    return parse_workload(text);
  } catch (const InputError&) {
    return nullptr;
  }
}

Outcome<Emitted> Operation::emit(const Config& config, const Target& target) const {
  return emit_schedule(*this, schedule(config), target);
}

std::string Operation::schedule_text(const Config& config) const { return to_string(schedule(config)); }

std::function<double(std::int64_t)> Operation::cpu_reference(const Check& data) const {
  return std::bind_front(&Operation::expected, this, data);
}

Outcome<Program> lower(const Operation& operation, const Schedule& schedule) {
  return lower(operation.program(), schedule,
               [&](const Stage& stage) { return operation.fit_routine(stage); });
}

Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target) {
  return emit_program(lower(operation, schedule), target);
}

}  // namespace kernfit
