#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/plan.h"
#include "kernfit/target.h"
#include "kernfit/verdict.h"

namespace kernfit {

/// What a compiled kernel needs, as its cubin states it.
struct KernelResources {
  std::string name;
  std::int64_t registers = 0;
  std::int64_t static_shared = 0;
  /// Local memory of one thread: arrays that are not in registers, and spills.
  std::int64_t stack = 0;
  std::int64_t constant_memory = 0;
  std::int64_t parameter_count = 0;
  std::int64_t parameter_bytes = 0;
  /// The largest block that `__launch_bounds__` promised the compiler.
  std::optional<std::int64_t> launch_bound;
  std::optional<Dim3> required_block;
  std::optional<Dim3> cluster;
};

/// A compiled translation unit. The source travels with it for the log and for the emulator.
struct Binary {
  std::string source;
  std::string cubin;
  std::vector<KernelResources> kernels;
};

/// A plan whose every launch fits its target. Only the verifier makes one, and a worker takes nothing else.
class VerifiedBinary {
 public:
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Binary& binary() const { return binary_; }

 private:
  friend Outcome<VerifiedBinary> verify_binary(Plan plan, Binary binary, const Target& target);
  VerifiedBinary(Plan plan, Binary binary) : plan_(std::move(plan)), binary_(std::move(binary)) {}

  Plan plan_;
  Binary binary_;
};

}  // namespace kernfit
