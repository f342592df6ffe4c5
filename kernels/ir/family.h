#pragma once

#include "kernels/ir/cost_model.h"
#include "kernels/ir/loop_form.h"

namespace kernfit {

/// One way to compute a workload: its knobs, the schedule that they give, and the routine that it calls.
struct Family {
  std::string_view name;
  std::string_view routine;
  std::vector<Knob> knobs;
  std::function<bool(const Target&)> suits;
  /// std::nullopt for values that break a rule of the space.
  std::function<std::optional<KernelCost>(const Target&, KnobValues)> cost;
  std::function<Schedule(KnobValues)> schedule;
  std::function<Routine(const Stage&)> fit;
  /// Whether its CTAs are persistent. It then has a last knob `sms`, which in a space is the target's SM
  /// count.
  bool persistent = false;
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

/// Fills the members of `Knobs`, an aggregate of whole numbers in the order of its family's knobs.
template <class Knobs>
Knobs knobs_from(KnobValues values) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return Knobs{values[Index]...};
  }(std::make_index_sequence<sizeof(Knobs) / sizeof(std::int64_t)>());
}

/// For a LoopForm, to which only the structure of a family's schedule matters.
constexpr std::array<std::int64_t, 9> kAnyKnobs = {1, 1, 1, 1, 1, 1, 1, 1, 1};

/// Whether `size` covers `extent` with a whole `piece` to spare. A smaller tile does the same work.
constexpr bool is_oversized(std::int64_t size, std::int64_t piece, std::int64_t extent) {
  return size > piece && size - piece >= extent;
}

/// The most elements, up to 16 bytes, that load as one from rows of this length.
std::int64_t widest_vector(DType dtype, std::int64_t row_length);

inline bool suits_any_target(const Target& /*target*/) { return true; }

/// A truth value as a routine's constant.
constexpr std::int64_t flag(bool value) { return value ? 1 : 0; }

/// A member of a routine's parameters that names one of the types in kernels/ptx/elements.cuh.
std::string element_member(DType dtype, std::string_view name = "Element");

/// A member of a routine's or a reference's parameters. Its value reads back exactly.
std::string float_member(std::string_view name, float value);

/// The constants and the members of `routine` as a nested struct, for another routine's members.
std::string nested_parameters(std::string_view name, const Routine& routine);

}  // namespace kernfit
