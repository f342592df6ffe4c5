#pragma once

// The model in FP32, as `check` and --samples run it.

#include "cli/arguments.h"
#include "cli/model_source.h"
#include "runtime/session.h"
#include "tuner/tune/measurement_context.h"

namespace kernfit::cli {

/// It has every instruction that the routines use.
constexpr const char* kEmulatedTarget = "sm_86";

/// Null if there is none, or if the arguments ask for the emulator.
std::unique_ptr<Device> local_gpu(const Arguments& arguments);
std::unique_ptr<Device> emulator_for(const Bundle& bundle);

/// The model's own f32 build, on the local GPU or else in the emulator. It is built for each sample's shapes.
class Reference {
 public:
  /// `model` must outlive it.
  Reference(ModelSource& model, ModelOptions options, const Arguments& arguments);

  std::vector<HostTensor> run(Tensors sample, const Session::Observer& observe = {});
  /// Of the last run.
  [[nodiscard]] Session& session() const { return *session_; }
  /// "on NVIDIA L4", or "in the emulator".
  [[nodiscard]] const std::string& place() const { return place_; }

 private:
  ModelSource& model_;
  ModelOptions options_;
  MeasurementContext measurement_;
  std::unique_ptr<Device> device_;
  std::string place_ = "in the emulator";
  /// The shapes and constants that `session_` is for.
  std::string built_for_;
  std::unique_ptr<Session> session_;
};

/// The options of the flags. With --samples, they also have the first sample's sizes where the model leaves
/// them open, and either the scales for 8 bits or the layers that overflow f16, which are printed.
ModelOptions sampled_options(const Arguments& arguments);

}  // namespace kernfit::cli
