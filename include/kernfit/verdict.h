#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kernfit {

enum class Verdict {
  Valid,
  ResourceOverflow,
  HostSideAccess,
  MissingBind,
  Constraint,
  Unsupported,
  CompileError,
  WrongResult,
  Timeout,
  DeviceFault,
};

enum class Resource {
  Registers,
  SharedMemory,
  Threads,
  BlockDim,
  GridDim,
  Stack,
  ConstantMemory,
  Parameters,
  Cluster,
  DeviceMemory,
};

std::string_view to_string(Verdict verdict);
std::string_view to_string(Resource resource);

/// One thing that is wrong with a candidate.
struct Finding {
  Verdict verdict = Verdict::Valid;
  std::string message;
  std::string fix;
  /// Set, with `used` and `allowed`, for a resource overflow.
  std::optional<Resource> resource;
  std::int64_t used = 0;
  std::int64_t allowed = 0;
  /// The loop, buffer or symbol at fault, where there is one.
  std::string subject;
  /// Where in the schedule or source; empty and 0 where that is unknown.
  std::string file;
  int line = 0;
};

/// Why a candidate went no further: at least one finding, the root cause first.
struct Rejection {
  std::vector<Finding> findings;

  [[nodiscard]] Verdict verdict() const { return findings.front().verdict; }
};

Rejection reject(Verdict verdict, std::string message, std::string fix = {});

/// What every stage of the pipeline returns. A rejection is never an exception, a zero or an infinite time.
template <class Value>
using Outcome = std::variant<Value, Rejection>;

}  // namespace kernfit
