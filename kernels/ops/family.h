#pragma once

#include <memory>

#include "kernels/ops/cost_model.h"
#include "kernels/ops/operation.h"
#include "kernels/ops/roofline.h"

namespace kernfit {

/// One way to compute a workload: its knobs, the schedule that they give, and the routine that it calls.
struct Family {
  std::string_view name;
  std::string_view routine;
  std::vector<Knob> knobs;
  std::function<bool(const Target&)> suits;
  /// Nothing for values that break a rule of the space.
  std::function<std::optional<KernelCost>(const Target&, KnobValues)> cost;
  std::function<Schedule(KnobValues)> schedule;
  std::function<Routine(const Stage&)> fit;
  /// The knobs with only those values that suit a target. May be unset.
  std::function<std::vector<Knob>(const Target&)> narrowed;
  /// For a family of several launches: the kernel that `cost` is about, and the estimate for the others.
  std::string_view costed_kernel;
  std::function<double(const Target&, KnobValues)> other_kernels_us;
  /// The workload's FLOPs over the fewest that the family needs.
  double flop_saving = 1;
};

/// A family from functions that each take the workload's shape first.
template <class Shape, class Suits, class Cost, class MakeSchedule, class Fit>
Family family_for(const Shape& shape, std::string_view name, std::string_view routine,
                  std::vector<Knob> knobs, Suits suits, Cost cost, MakeSchedule schedule, Fit fit) {
  return {name,
          routine,
          std::move(knobs),
          std::bind_front(suits, shape),
          std::bind_front(cost, shape),
          std::bind_front(schedule, shape),
          std::bind_front(fit, shape)};
}

/// What Operation's members of the same names give.
struct WorkloadNames {
  std::string_view op;
  std::string workload;
  std::string core_workload;
  std::string label;
  std::int64_t flops = 0;
};

/// An operator whose schedules are those of its families.
class FamilyOperation : public Operation {
 public:
  FamilyOperation(WorkloadNames names, Roofline roofline, std::vector<Family> families)
      : names_(std::move(names)), roofline_(roofline), families_(std::move(families)) {}

  [[nodiscard]] std::string_view op() const final { return names_.op; }
  [[nodiscard]] std::string workload() const final { return names_.workload; }
  [[nodiscard]] std::string core_workload() const final { return names_.core_workload; }
  [[nodiscard]] std::string label() const final { return names_.label; }
  [[nodiscard]] std::int64_t flops() const final { return names_.flops; }
  [[nodiscard]] double roofline_us(const Target& target) const final;
  [[nodiscard]] double peak_flops_per_us(const Target& target) const final {
    return roofline_.peak_flops_per_us(target);
  }

  [[nodiscard]] std::vector<Space> spaces(const Target& target) const final;
  [[nodiscard]] Schedule schedule(const Config& config) const final;
  [[nodiscard]] double predict(const Config& config, const Binary& binary, const Target& target) const final;
  [[nodiscard]] Routine fit_routine(const Stage& stage) const override;

 protected:
  using Loops = std::initializer_list<std::pair<const char*, std::int64_t>>;

  /// One stage, named after the operator. The iterations of `reduced` loops add to the same outputs.
  [[nodiscard]] Program loop_nest(std::vector<Buffer> buffers, Loops parallel, Loops reduced) const;

 private:
  [[nodiscard]] std::pair<const Family&, std::vector<std::int64_t>> decode(const Config& config) const;

  WorkloadNames names_;
  Roofline roofline_;
  std::vector<Family> families_;
};

/// Fills the members of `Knobs`, an aggregate of whole numbers in the order of its family's knobs.
template <class Knobs>
Knobs knobs_from(KnobValues values) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return Knobs{values[Index]...};
  }(std::make_index_sequence<sizeof(Knobs) / sizeof(std::int64_t)>());
}

/// Whether `size` covers `extent` with a whole `piece` to spare. A smaller tile does the same work.
constexpr bool is_oversized(std::int64_t size, std::int64_t piece, std::int64_t extent) {
  return size > piece && size - piece >= extent;
}

/// The most elements, up to 16 bytes, that load as one from rows of this length.
std::int64_t widest_vector(DType dtype, std::int64_t row_length);

inline bool suits_any_target(const Target& /*target*/) { return true; }

/// For operators that use no tensor cores in tf32.
constexpr DType storage_type(DType dtype) { return dtype == DType::Tf32 ? DType::F32 : dtype; }

/// A truth value as a routine's constant.
constexpr std::int64_t flag(bool value) { return value ? 1 : 0; }

/// The member `Element` of a routine's parameters.
std::string element_member(DType dtype);

/// A member of a routine's or a reference's parameters. Its value reads back exactly.
std::string float_member(std::string_view name, float value);

}  // namespace kernfit
