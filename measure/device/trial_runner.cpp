#include "measure/device/trial_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"

namespace kernfit {
namespace {

Rejection rejection_of(const DeviceError& error, Device& device, std::int64_t needed) {
  switch (error.cause()) {
    case DeviceError::Cause::OutOfMemory: return out_of_memory(error.what(), needed, device.free_memory());
    case DeviceError::Cause::LaunchRefused:
      return reject(Verdict::DeviceFault, fmt::format("the launch was refused: {}", error.what()));
    case DeviceError::Cause::Fault: break;
  }
  return reject(Verdict::DeviceFault, error.what());
}

std::int64_t bytes_with_role(const Plan& plan, std::initializer_list<BufferRole> roles) {
  std::int64_t total = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (std::ranges::find(roles, buffer.role) != roles.end()) total = saturating_add(total, buffer.bytes());
  }
  return total;
}

std::int64_t workspace_bytes(const Plan& plan) {
  return bytes_with_role(plan, {BufferRole::Packed, BufferRole::Scratch, BufferRole::Zeroed});
}

template <class Buffers>
std::vector<Call> calls_of(Device& device, const Plan& plan, Module& module, const Buffers& buffers) {
  std::vector<Call> calls;
  for (const Launch& launch : plan.launches) {
    calls.push_back({module.kernel(launch.kernel, launch.dynamic_shared), launch.grid, launch.block,
                     launch.dynamic_shared});
    for (const std::string& name : launch.arguments) {
      if (const Scalar* scalar = plan.scalar(name)) {
        calls.back().arguments.push_back(scalar->bytes());
      } else if (const TensorMap* map = plan.map(name)) {
        calls.back().add(device.encode(*map, buffers.at(map->buffer)->address()));
      } else {
        calls.back().add(buffers.at(name)->address());
      }
    }
  }
  return calls;
}

/// A watchdog ends a launch after some seconds, which a naive reference can take on a small board. One wave
/// of its blocks never does.
void launch_reference(Device& device, const Plan& plan, std::vector<Call> calls) {
  constexpr std::int64_t kBlocksPerSm = 8;
  const std::map<std::string, std::int64_t> gpu = device.report().properties;
  for (std::size_t i = 0; Call & call : calls) {
    const std::vector<std::string>& arguments = plan.launches[i++].arguments;
    if (!gpu.contains("watchdog") || arguments.empty() || arguments.back() != kFirstBlock) {
      device.launch(call);
      continue;
    }
    const std::int64_t blocks = call.grid[0];
    for (std::int64_t first = 0; first < blocks; first += call.grid[0]) {
      call.grid[0] = std::min(blocks - first, kBlocksPerSm * gpu.at("sm_count"));
      call.arguments.pop_back();
      call.add(static_cast<std::int32_t>(first));
      device.launch(call);
    }
  }
}

Rejection wrote_outside(const Buffer& buffer) {
  return reject(Verdict::WrongResult, fmt::format("the kernel wrote outside the buffer '{}'", buffer.name));
}

std::string element_text(const Buffer& buffer, double value) {
  const bool is_wide = buffer.dtype == DType::F64 || is_integer(buffer.dtype);
  return is_wide ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

std::string place_text(const Buffer& buffer, std::int64_t index) {
  std::vector<std::int64_t> place(buffer.shape.size());
  for (std::size_t axis = place.size(); axis-- > 0; index /= buffer.shape[axis])
    place[axis] = index % buffer.shape[axis];
  return fmt::format("{}[{}]", buffer.name, fmt::join(place, ", "));
}

}  // namespace

TrialRunner::TrialRunner(Device& device, const Binary& harness)
    : device_(device), harness_(device, harness), resident_limit_(device.free_memory() / 4) {
  harness_.prove();
}

bool TrialRunner::has_task(const std::string& id) const {
  return std::ranges::find(tasks_, id, &Task::id) != tasks_.end();
}

std::optional<Rejection> TrialRunner::make_room(std::int64_t bytes, std::size_t tasks_kept) {
  while (true) {
    std::int64_t resident = 0;
    for (const Task& task : tasks_) resident += task.bytes;
    std::optional<Rejection> shortage = check_free_memory(device_, bytes, "the buffers need");
    if (tasks_.size() <= tasks_kept || (!shortage && bytes <= resident_limit_ - resident)) return shortage;
    tasks_.pop_back();
  }
}

void TrialRunner::make_data(const Plan& plan, const Check& check, Task& task) {
  for (const Buffer& buffer : plan.buffers) {
    const auto& memory = task.reference[buffer.name] =
        std::make_shared<GuardedBuffer>(device_, buffer.bytes());
    if (const auto given = check.contents.find(buffer.name); given != check.contents.end()) {
      if (std::ssize(given->second) != buffer.bytes())
        throw std::invalid_argument("the contents do not fit their buffer");
      device_.write(memory->address(), std::as_bytes(std::span(given->second)));
    } else if (const auto fill = check.fills.find(buffer.name); fill != check.fills.end()) {
      harness_.fill(buffer, memory->address(), fill->second);
    } else if (!buffer.starts_as.empty()) {
      harness_.copy(buffer, memory->address(), task.reference.at(buffer.starts_as)->address());
    } else if (buffer.role == BufferRole::Input) {
      throw std::invalid_argument("an input has no data");
    }
    if (buffer.role == BufferRole::Output) {
      task.outputs[buffer.name] = std::make_shared<GuardedBuffer>(device_, buffer.bytes());
    }
  }
}

std::optional<Rejection> TrialRunner::set_variables(const Task& task, const Plan& plan, Module& module) {
  for (const Buffer& buffer : plan.buffers) {
    const auto variable = buffer.variable.empty() ? std::nullopt : module.variable(buffer.variable);
    if (!variable) continue;
    if (variable->bytes < buffer.bytes()) {
      return reject(Verdict::MissingBind,
                    fmt::format("the variable '{}' holds {} bytes, and its argument has {}", buffer.variable,
                                variable->bytes, buffer.bytes()),
                    "declare it larger, or give the argument a smaller size");
    }
    std::vector<std::byte> bytes(static_cast<std::size_t>(buffer.bytes()));
    device_.read(task.reference.at(buffer.name)->address(), bytes);
    device_.write(variable->address, bytes);
  }
  return std::nullopt;
}

Outcome<std::vector<float>> TrialRunner::load_task(const std::string& id, const Plan& plan,
                                                   const Binary& reference, const Check& check,
                                                   std::span<const std::int64_t> samples) {
  const std::int64_t bytes = saturating_add(plan.bytes(), bytes_with_role(plan, {BufferRole::Output}));
  try {
    std::erase_if(tasks_, [&](const Task& task) { return task.id == id; });
    if (auto rejection = make_room(bytes, 0)) return *rejection;
    Task task{id, bytes};
    make_data(plan, check, task);
    const std::unique_ptr<Module> module = device_.load(reference);
    if (auto rejection = set_variables(task, plan, *module)) return *rejection;
    launch_reference(device_, plan, calls_of(device_, plan, *module, task.reference));
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.role != BufferRole::Output) continue;
      const auto own = check.tolerances.find(buffer.name);
      Tolerance& tolerance = task.tolerances[buffer.name] =
          own != check.tolerances.end() ? own->second : check.tolerance;
      if (tolerance.of_typical == 0) continue;
      tolerance.absolute += static_cast<float>(
          tolerance.of_typical * harness_.mean_magnitude(buffer, task.reference.at(buffer.name)->address()));
    }
    const Buffer& output = *std::ranges::find(plan.buffers, BufferRole::Output, &Buffer::role);
    const std::vector<double> values =
        harness_.sample(output, task.reference.at(output.name)->address(), samples);
    tasks_.push_front(std::move(task));
    return std::vector<float>(values.begin(), values.end());
  } catch (const DeviceError& error) {
    return rejection_of(error, device_, bytes);
  }
}

void TrialRunner::reset(const Task& task, const Plan& plan, const Buffers& buffers) {
  for (const Buffer& buffer : plan.buffers) {
    const GuardedBuffer& memory = *buffers.at(buffer.name);
    if (!buffer.starts_as.empty()) {
      harness_.copy(buffer, memory.address(), task.reference.at(buffer.starts_as)->address());
    } else if (buffer.role == BufferRole::Output) {
      memory.set(GuardedBuffer::kPoison);
    }
  }
}

TrialRunner::Buffers TrialRunner::prepare(const Task& task, const Plan& plan) {
  Buffers buffers;
  for (const Buffer& buffer : plan.buffers) {
    std::shared_ptr<GuardedBuffer>& memory = buffers[buffer.name];
    if (buffer.role == BufferRole::Input) {
      memory = task.reference.at(buffer.name);
    } else if (buffer.role == BufferRole::Output) {
      memory = task.outputs.at(buffer.name);
    } else {
      memory = std::make_shared<GuardedBuffer>(device_, buffer.bytes());
    }
    if (buffer.role == BufferRole::Zeroed) memory->set(0);
    if (buffer.packing) {
      harness_.pack(buffer, *buffer.packing, memory->address(),
                    task.reference.at(buffer.packing->source)->address());
    }
  }
  return buffers;
}

std::optional<Rejection> TrialRunner::inspect(const Task& task, const Plan& plan, const Buffers& buffers) {
  for (const Buffer& buffer : plan.buffers) {
    const GuardedBuffer& memory = *buffers.at(buffer.name);
    if (!memory.guards_intact()) return wrote_outside(buffer);
    if (buffer.role != BufferRole::Output) continue;
    const DeviceAddress reference = task.reference.at(buffer.name)->address();
    const Tolerance& tolerance = task.tolerances.at(buffer.name);
    const auto [wrong, worst, over_total] = harness_.compare(buffer, memory.address(), reference, tolerance);
    if (wrong == 0 && over_total) {
      return reject(Verdict::WrongResult,
                    fmt::format("the errors in '{}' sum to more than {}", buffer.name, tolerance.total));
    }
    if (wrong == 0) continue;
    const std::array index = {worst};
    return reject(Verdict::WrongResult,
                  fmt::format("{} of {} elements are wrong; the worst, {}, is {} and should be {}", wrong,
                              buffer.elements(), place_text(buffer, worst),
                              element_text(buffer, harness_.sample(buffer, memory.address(), index)[0]),
                              element_text(buffer, harness_.sample(buffer, reference, index)[0])));
  }
  return std::nullopt;
}

Outcome<Measurement> TrialRunner::check_and_time(const Task& task, const Plan& plan, const Binary& binary,
                                                 const Timing& timing) {
  const Buffers buffers = prepare(task, plan);
  const std::unique_ptr<Module> module = device_.load(binary);
  if (auto rejection = set_variables(task, plan, *module)) return *rejection;
  const std::vector<Call> calls = calls_of(device_, plan, *module, buffers);
  const auto run_afresh = [&] {
    reset(task, plan, buffers);
    for (const Call& call : calls) device_.launch(call);
  };
  run_afresh();
  if (auto rejection = inspect(task, plan, buffers)) return *rejection;

  // Checking again finds a plan that works only once, and gives a race many chances to show.
  reset(task, plan, buffers);
  Measurement measurement = time_calls(device_, calls, timing);
  // A kernel that reads its output has by now run on its own results.
  if (std::ranges::any_of(plan.buffers, [](const Buffer& buffer) { return !buffer.starts_as.empty(); }))
    run_afresh();
  if (auto rejection = inspect(task, plan, buffers)) return *rejection;
  return measurement;
}

Outcome<Measurement> TrialRunner::run(const std::string& task_id, const Plan& plan, const Binary& binary,
                                      const Timing& timing) {
  tasks_.splice(tasks_.begin(), tasks_, std::ranges::find(tasks_, task_id, &Task::id));
  try {
    if (auto rejection = make_room(workspace_bytes(plan), 1)) return *rejection;
    Outcome<Measurement> outcome = check_and_time(tasks_.front(), plan, binary, timing);
    // A wrong kernel may have written anywhere, and the next one must not be blamed for that.
    if (std::holds_alternative<Rejection>(outcome)) tasks_.clear();
    return outcome;
  } catch (const DeviceError& error) {
    return rejection_of(error, device_, workspace_bytes(plan));
  }
}

Outcome<std::string> TrialRunner::run_once(const Plan& plan, const Binary& binary, const Check& check,
                                           std::span<const std::string> fetched) {
  try {
    if (auto rejection = make_room(plan.bytes(), 0)) return *rejection;
    Task task;
    make_data(plan, check, task);
    const std::unique_ptr<Module> module = device_.load(binary);
    if (auto rejection = set_variables(task, plan, *module)) return *rejection;
    for (const Call& call : calls_of(device_, plan, *module, task.reference)) device_.launch(call);
    for (const Buffer& buffer : plan.buffers) {
      if (task.reference.at(buffer.name)->guards_intact()) continue;
      tasks_.clear();
      return wrote_outside(buffer);
    }
    std::string bytes;
    for (const std::string& name : fetched) {
      const DeviceAddress address = task.reference.at(name)->address();
      const std::size_t start = bytes.size();
      const std::int64_t size = std::ranges::find(plan.buffers, name, &Buffer::name)->bytes();
      bytes.resize(start + static_cast<std::size_t>(size));
      device_.read(address, std::as_writable_bytes(std::span(bytes).subspan(start)));
    }
    return bytes;
  } catch (const DeviceError& error) {
    return rejection_of(error, device_, plan.bytes());
  }
}

}  // namespace kernfit
