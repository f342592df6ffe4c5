#include <bit>

#include "core/ranges.h"
#include "kernfit/errors.h"
#include "kernfit/runtime.h"
#include "measure/device/cuda_device.h"
#include "runtime/session.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name
struct kernfit_model {
  std::unique_ptr<kernfit::Device> device;
  std::unique_ptr<kernfit::Session> session;
  std::vector<kernfit_tensor> inputs;
  std::vector<kernfit_tensor> outputs;
};

namespace kernfit {
namespace {

thread_local std::string last_error;

/// No exception crosses into C.
template <class Action>
kernfit_status guarded(Action action) noexcept {
  try {
    action();
    return KERNFIT_OK;
  } catch (const InputError& error) {
    last_error = error.what();
    return KERNFIT_BAD_INPUT;
  } catch (const std::exception& error) {
    last_error = error.what();
    return KERNFIT_BAD_ENVIRONMENT;
  }
}

template <class Action>
kernfit_status with_session(kernfit_model* model, Action action) {
  return guarded([&] {
    if (model == nullptr) throw InputError("the model is null");
    const DeviceScope scope(*model->device);
    action(*model->session);
  });
}

std::vector<kernfit_tensor> describe(const std::vector<Bundle::Tensor>& tensors) {
  return mapped(tensors, [](const Bundle::Tensor& tensor) -> kernfit_tensor {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names of types are literals
    const char* dtype = to_string(tensor.dtype).data();
    return {tensor.name.c_str(),
            dtype,
            tensor.shape.size(),
            tensor.shape.data(),
            static_cast<std::size_t>(tensor.bytes()),
            static_cast<int>(tensor.open_axis)};
  });
}

}  // namespace
}  // namespace kernfit

using kernfit::Session;

extern "C" {

const char* kernfit_last_error(void) { return kernfit::last_error.c_str(); }

kernfit_status kernfit_load(const char* path, int device, kernfit_model** model) {
  return kernfit::guarded([&] {
    if (path == nullptr || model == nullptr || device < 0)
      throw kernfit::InputError("kernfit_load takes a path, a device from 0 on, and a place for the model");
    *model = nullptr;
    kernfit::Bundle bundle = kernfit::read_bundle(path);
    auto loaded = std::make_unique<kernfit_model>();
    loaded->device = kernfit::open_cuda_device(device, kernfit::Binding::InScopes);
    const kernfit::DeviceScope scope(*loaded->device);
    kernfit::require_suited(bundle, loaded->device->report());
    loaded->session = std::make_unique<Session>(std::move(bundle), *loaded->device);
    loaded->inputs = kernfit::describe(loaded->session->bundle().inputs);
    loaded->outputs = kernfit::describe(loaded->session->bundle().outputs);
    *model = loaded.release();
  });
}

void kernfit_free(kernfit_model* model) {
  if (model != nullptr) kernfit::with_session(model, [&](Session& /*session*/) { model->session.reset(); });
  delete model;
}

const kernfit_tensor* kernfit_input(const kernfit_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const kernfit_tensor* kernfit_output(const kernfit_model* model, size_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

kernfit_status kernfit_run(kernfit_model* model, const void* const* inputs, void* const* outputs,
                           void* stream) {
  return kernfit::with_session(model, [&](Session& session) { session.run(inputs, outputs, stream); });
}

kernfit_status kernfit_run_host(kernfit_model* model, const void* const* inputs, void* const* outputs) {
  return kernfit::with_session(model, [&](Session& session) { session.run_host(inputs, outputs); });
}

kernfit_status kernfit_check_sizes(kernfit_model* model) {
  return kernfit::with_session(model, [](Session& session) { session.check_sizes(); });
}

const void* kernfit_count_address(const kernfit_model* model, size_t output) {
  const kernfit_tensor* tensor = kernfit_output(model, output);
  return tensor != nullptr && tensor->open_axis >= 0
             ? std::bit_cast<const void*>(model->session->count_address(output))
             : nullptr;
}

kernfit_status kernfit_count(kernfit_model* model, size_t output, int64_t* count) {
  return kernfit::with_session(model, [&](Session& session) {
    if (count == nullptr || kernfit_count_address(model, output) == nullptr)
      throw kernfit::InputError("kernfit_count takes an output with an open axis, and a place for the count");
    *count = session.count(output);
  });
}
}
