#pragma once

#include <list>
#include <map>

#include "core/timing.h"
#include "kernfit/measurement.h"
#include "measure/device/device.h"
#include "measure/device/harness.h"

namespace kernfit {

/// Checks and times candidates on one device. It knows plans, not operators.
class TrialRunner {
 public:
  /// Throws as Harness::prove does.
  TrialRunner(Device& device, const Binary& harness);

  [[nodiscard]] bool has_task(const std::string& id) const;

  /// Makes a task's inputs and runs its reference. Gives the reference's output at `samples`, for a spot
  /// check.
  Outcome<std::vector<float>> load_task(const std::string& id, const Plan& plan, const Binary& reference,
                                        const Check& check, std::span<const std::int64_t> samples);

  /// The task must be loaded. Gives a time only if the output is right both before and after timing.
  Outcome<Measurement> run(const std::string& task_id, const Plan& plan, const Binary& binary,
                           const Timing& timing);

  /// Runs a plan once on the check's inputs, outside any task. Gives the named buffers' bytes, end to end.
  Outcome<std::string> run_once(const Plan& plan, const Binary& binary, const Check& check,
                                std::span<const std::string> fetched);

 private:
  using Buffers = std::map<std::string, std::shared_ptr<GuardedBuffer>>;

  struct Task {
    std::string id;
    std::int64_t bytes = 0;
    /// For each output.
    std::map<std::string, Tolerance> tolerances;
    /// The inputs, and the reference's outputs.
    Buffers reference;
    Buffers outputs;
  };

  std::optional<Rejection> make_room(std::int64_t bytes, std::size_t tasks_kept);
  void make_data(const Plan& plan, const Check& check, Task& task);
  /// Gives outputs their poison or their first contents.
  void reset(const Task& task, const Plan& plan, const Buffers& buffers);
  std::optional<Rejection> set_variables(const Task& task, const Plan& plan, Module& module);
  Buffers prepare(const Task& task, const Plan& plan);
  std::optional<Rejection> inspect(const Task& task, const Plan& plan, const Buffers& buffers);

  Outcome<Measurement> check_and_time(const Task& task, const Plan& plan, const Binary& binary,
                                      const Timing& timing);

  Device& device_;
  Harness harness_;
  /// The bytes that loaded tasks may take, so that the GPU's other users keep room.
  std::int64_t resident_limit_;
  /// The most recently used first.
  std::list<Task> tasks_;
};

/// The time of one round of the calls. Throws DeviceError.
Measurement time_calls(Device& device, std::span<const Call> calls, const Timing& timing);

}  // namespace kernfit
