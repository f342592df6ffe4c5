#pragma once

#include <any>

#include "kernels/ir/family.h"
#include "kernels/ops/pitches.h"
#include "kernels/ops/tunable.h"

namespace kernfit {

/// A naive kernel that computes what every candidate must. It has no launch where the check already holds the
/// expected outputs.
using Reference = Emitted;

/// An element of a buffer on the CPU, by its index.
using HostInput = std::function<double(std::int64_t)>;

/// What an operation's reference on the CPU reads.
struct HostInputs {
  /// Each buffer is its fill, and "scales" its contents.
  explicit HostInputs(Check data);

  Check check;
  std::map<std::string, HostInput> buffers;
  /// Where an operation that is made of others keeps the inputs of the last, from one element to the next.
  mutable std::shared_ptr<const HostInputs> inner;

  const HostInput& operator[](const std::string& buffer) const { return buffers.at(buffer); }
};

class Operation;
using OperationPtr = std::shared_ptr<const Operation>;

/// One workload of a built-in operator. Its kernels are generated from a loop nest and a family's schedule.
class Operation : public Tunable {
 public:
  using Loops = std::vector<std::pair<const char*, std::int64_t>>;

  Operation(WorkloadNames names, Roofline roofline, std::vector<Family> families, std::any shape = {})
      : Tunable(std::move(names)),
        roofline_(roofline),
        families_(std::move(families)),
        shape_(std::move(shape)) {}

  /// The loop nest and its buffers, before any schedule.
  [[nodiscard]] virtual Program program() const = 0;
  /// The tensors that it reads and writes, without the rest of any buffer that they are slices of.
  [[nodiscard]] virtual std::vector<Buffer> operands() const { return program().plan.buffers; }
  /// The same operation on slices of wider buffers. Null if its kernels take none.
  [[nodiscard]] virtual OperationPtr with_pitches(const Pitches& /*pitches*/) const { return nullptr; }
  /// See RoutineFitter.
  [[nodiscard]] virtual Routine fit_routine(const Stage& stage) const;
  [[nodiscard]] virtual Reference reference() const = 0;
  /// One element of the output on the check's data, computed on the CPU in double precision.
  [[nodiscard]] virtual double expected(const HostInputs& inputs, std::int64_t index) const = 0;

  /// For a config of one of the spaces.
  [[nodiscard]] Schedule schedule(const Config& config) const;
  [[nodiscard]] const Roofline& roofline() const { return roofline_; }
  [[nodiscard]] const std::vector<Family>& families() const { return families_; }
  /// Its keys, if they are a `Shape`, such as Conv2d. Otherwise null.
  template <class Shape>
  [[nodiscard]] const Shape* shape() const {
    return std::any_cast<Shape>(&shape_);
  }

  [[nodiscard]] double roofline_us(const Target& target) const final;
  [[nodiscard]] std::vector<Space> spaces(const Target& target) const override;
  [[nodiscard]] double predict(const Config& config, const Binary& binary, const Target& target) const final;
  [[nodiscard]] Outcome<Emitted> emit(const Config& config, const Target& target) const final;
  [[nodiscard]] std::string schedule_text(const Config& config) const final {
    return to_string(schedule(config));
  }
  [[nodiscard]] BuildRecipe reference_recipe() const final { return reference(); }
  [[nodiscard]] std::function<double(std::int64_t)> cpu_reference(const Check& data) const final {
    return std::bind_front(&Operation::expected, this, HostInputs(data));
  }

 protected:
  /// With the families and the keys of `other`.
  Operation(WorkloadNames names, const Operation& other)
      : Operation(std::move(names), other.roofline_, other.families_, other.shape_) {}

  /// One stage, named after the operator. The iterations of `reduced` loops add to the same outputs.
  [[nodiscard]] Program loop_nest(std::vector<Buffer> buffers, const Loops& parallel,
                                  const Loops& reduced) const;

 private:
  [[nodiscard]] std::pair<const Family&, std::vector<std::int64_t>> decode(const Config& config) const;

  Roofline roofline_;
  std::vector<Family> families_;
  std::any shape_;
};

/// For operators that use no tensor cores in tf32.
constexpr DType storage_type(DType dtype) { return dtype == DType::Tf32 ? DType::F32 : dtype; }

/// Reads a workload such as `conv2d:c=64,h=56,k=64,r=3,pad=1`. Throws InputError naming the key at fault.
OperationPtr parse_workload(std::string_view text);
/// For a workload from a log. Null if it is a user kernel's, or one that this release cannot read.
OperationPtr try_parse_workload(std::string_view text);

Outcome<Program> lower(const Operation& operation, const Schedule& schedule);

/// Lowers, verifies and emits.
Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target);

}  // namespace kernfit
