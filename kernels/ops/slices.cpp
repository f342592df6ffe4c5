#include "kernels/ops/slices.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/ops/references.h"

namespace kernfit {
namespace {

constexpr std::array kSliced = {"input", "second", "residual", "output"};

std::int64_t pixels_of(const Buffer& dense) { return dense.elements() / dense.shape.back(); }

Buffer widened(Buffer buffer, const Pitches& pitches) {
  buffer.shape.back() = pitch_or(pitches.of(buffer.name), buffer.shape.back());
  return buffer;
}

class SlicedOperation final : public Operation {
 public:
  SlicedOperation(OperationPtr dense, const Pitches& pitches)
      : Operation({dense->op(), dense->workload() + pitches.text(), dense->core_workload(),
                   dense->label() + " sliced", dense->flops()},
                  *dense),
        dense_(std::move(dense)),
        pitches_(pitches),
        channels_(dense_->operands().back().shape.back()) {}

  [[nodiscard]] Program program() const override {
    Program program = dense_->program();
    std::vector<Buffer>& buffers = program.plan.buffers;
    for (Buffer& buffer : buffers) buffer = widened(buffer, pitches_);
    if (pitches_.output == 0) return program;
    Buffer& output = buffers.back();
    output.starts_as = kSurroundings;
    buffers.insert(buffers.end() - 1, {output.starts_as, BufferRole::Input, output.dtype, output.shape});
    return program;
  }

  [[nodiscard]] std::vector<Buffer> operands() const override { return dense_->operands(); }
  [[nodiscard]] Routine fit_routine(const Stage& stage) const override { return dense_->fit_routine(stage); }

  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override {
    Check check = dense_->check(kind, seed);
    if (pitches_.output > 0)
      check.fills[std::string(kSurroundings)] =
          size_of(operands().back().dtype) == 1 ? Fill{~seed, 8, 1, 8} : Fill{~seed, 100, 0.25F};
    return check;
  }

  /// The dense reference, between copies out of and into the slices.
  [[nodiscard]] Reference reference() const override {
    ReferenceStep middle{dense_->reference()};
    std::vector<ReferenceStep> steps;
    for (const Buffer& buffer : operands()) {
      const std::int64_t pitch = pitches_.of(buffer.name);
      if (pitch == 0) continue;
      Buffer dense = buffer;
      dense.name = middle.names[buffer.name] = "dense_" + buffer.name;
      const bool is_output = buffer.role == BufferRole::Output;
      std::vector buffers = {widened(buffer, pitches_), dense};
      if (is_output) std::swap(buffers[0], buffers[1]);
      const NaiveKernel copy{"kernels/ops/slice_reference.cuh",
                             "copy_element",
                             dense.elements(),
                             {{"channels", dense.shape.back()},
                              {"from_pitch", buffers[0].shape.back()},
                              {"to_pitch", buffers[1].shape.back()}}};
      steps.push_back({naive_reference(buffers, copy)});
    }
    steps.insert(steps.end() - (pitches_.output > 0 ? 1 : 0), middle);
    return in_sequence(program().plan.buffers, steps);
  }

  [[nodiscard]] double expected(const HostInputs& inputs, std::int64_t index) const override {
    const std::int64_t pitch = pitch_or(pitches_.output, channels_);
    if (index % pitch >= channels_) return inputs[std::string(kSurroundings)](index);
    if (!inputs.inner) inputs.inner = std::make_shared<HostInputs>(narrowed(inputs));
    return dense_->expected(*inputs.inner, index / pitch * channels_ + index % pitch);
  }

 private:
  [[nodiscard]] HostInputs narrowed(HostInputs inputs) const {
    for (const Buffer& buffer : operands()) {
      const std::int64_t pitch = pitches_.of(buffer.name);
      if (pitch == 0 || buffer.role != BufferRole::Input) continue;
      inputs.buffers[buffer.name] = [wide = inputs[buffer.name], pitch,
                                     channels = buffer.shape.back()](std::int64_t index) {
        return wide(index / channels * pitch + index % channels);
      };
    }
    return inputs;
  }

  OperationPtr dense_;
  Pitches pitches_;
  std::int64_t channels_;
};

}  // namespace

std::vector<std::string> Pitches::keys(std::vector<std::string> others) {
  others.insert(others.end(), {"input_pitch", "residual_pitch", "output_pitch"});
  return others;
}

Pitches Pitches::parse(const WorkloadKeys& keys) {
  return {keys.integer("input_pitch", 0), keys.integer("residual_pitch", 0), keys.integer("output_pitch", 0)};
}

std::string Pitches::text() const {
  std::string text;
  for (const char* name : kSliced) text += of(name) != 0 ? fmt::format(",{}_pitch={}", name, of(name)) : "";
  return text;
}

std::int64_t Pitches::of(std::string_view buffer) const {
  if (buffer == "input") return input;
  if (buffer == "second") return second;
  if (buffer == "residual") return residual;
  return buffer == "output" ? output : 0;
}

OperationPtr on_slices(OperationPtr operation, const Pitches& pitches) {
  if (pitches == Pitches()) return operation;
  const std::vector<Buffer> operands = operation->operands();
  for (const std::string name : kSliced) {
    const std::int64_t pitch = pitches.of(name);
    const auto buffer = std::ranges::find(operands, name, &Buffer::name);
    if (pitch == 0) continue;
    if (buffer == operands.end()) throw input_error("key '{0}_pitch': the workload has no {0}", name);
    require_range(name + "_pitch", pitch, buffer->shape.back() + 1, kLargestSide);
    if (pitch * size_of(buffer->dtype) % Pitches::kAlignment != 0)
      throw input_error("key '{}_pitch' must be a multiple of {} bytes", name, Pitches::kAlignment);
    require_indexable(name, {pixels_of(*buffer), pitch});
  }
  return std::make_shared<SlicedOperation>(std::move(operation), pitches);
}

}  // namespace kernfit
