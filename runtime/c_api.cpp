#include <algorithm>
#include <bit>

#include "core/ranges.h"
#include "measure/device/cuda_device.h"
#include "runtime/c_model.h"

namespace kernfit {
namespace {

template <class Action>
kernfit_status with_session(kernfit_model* model, Action action) {
  return guarded([&] {
    if (model == nullptr) throw InputError("the model is null");
    const DeviceScope scope(*model->device);
    action(*model->session);
  });
}

using Side = std::vector<Bundle::Tensor> Bundle::*;

std::vector<kernfit_model::Tensor> describe(const Bundle& bundle, Side side) {
  std::vector<kernfit_model::Tensor> all((bundle.*side).size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Bundle::Tensor& tensor = (bundle.*side)[i];
    auto& [described, shape, least, most] = all[i];
    shape = least = most = tensor.shape;
    for (const Bundle* one : bundle.all_shapes()) {
      std::ranges::transform(least, least_shape((one->*side)[i], one->ranges), least.begin(),
                             std::ranges::min);
      std::ranges::transform(most, (one->*side)[i].shape, most.begin(), std::ranges::max);
    }
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names of types are literals
    const char* dtype = to_string(tensor.dtype).data();
    described = {tensor.name.c_str(), dtype,      shape.size(),
                 shape.data(),        0,          static_cast<int>(tensor.open_axis),
                 least.data(),        most.data()};
  }
  return all;
}

void follow(const std::vector<Bundle::Tensor>& present, std::vector<kernfit_model::Tensor>& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    std::ranges::copy(present[i].shape, tensors[i].shape.begin());
    tensors[i].described.bytes = static_cast<std::size_t>(present[i].bytes());
  }
}

}  // namespace

std::string& last_error() {
  thread_local std::string message;
  return message;
}

}  // namespace kernfit

using kernfit::Session;

kernfit_model::kernfit_model(std::shared_ptr<kernfit::Device> its_device,
                             std::unique_ptr<Session> its_session)
    : device(std::move(its_device)),
      session(std::move(its_session)),
      inputs(kernfit::describe(session->whole(), &kernfit::Bundle::inputs)),
      outputs(kernfit::describe(session->whole(), &kernfit::Bundle::outputs)) {
  follow_session();
}

void kernfit_model::follow_session() {
  kernfit::follow(session->bundle().inputs, inputs);
  kernfit::follow(session->bundle().outputs, outputs);
}

extern "C" {

const char* kernfit_last_error(void) { return kernfit::last_error().c_str(); }

kernfit_status kernfit_load(const char* path, int device, kernfit_model** model) {
  return kernfit::guarded([&] {
    if (path == nullptr || model == nullptr || device < 0)
      throw kernfit::InputError("kernfit_load takes a path, a device from 0 on, and a place for the model");
    *model = nullptr;
    kernfit::Bundle bundle = kernfit::read_bundle(path);
    const std::shared_ptr<kernfit::Device> gpu =
        kernfit::open_cuda_device(device, kernfit::Binding::InScopes);
    const kernfit::DeviceScope scope(*gpu);
    kernfit::require_suited(bundle, gpu->report());
    *model = new kernfit_model(gpu, std::make_unique<Session>(std::move(bundle), *gpu));
  });
}

kernfit_status kernfit_new_context(const kernfit_model* model, kernfit_model** context) {
  return kernfit::guarded([&] {
    if (model == nullptr || context == nullptr)
      throw kernfit::InputError("kernfit_new_context takes a model, and a place for the context");
    *context = nullptr;
    const kernfit::DeviceScope scope(*model->device);
    *context = new kernfit_model(model->device, model->session->sibling());
  });
}

void kernfit_free(kernfit_model* model) {
  if (model != nullptr) kernfit::with_session(model, [&](Session& /*session*/) { model->session.reset(); });
  delete model;
}

const kernfit_tensor* kernfit_input(const kernfit_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index].described : nullptr;
}

const kernfit_tensor* kernfit_output(const kernfit_model* model, size_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index].described : nullptr;
}

kernfit_status kernfit_set_shapes(kernfit_model* model, const int64_t* const* shapes) {
  return kernfit::guarded([&] {
    if (model == nullptr) throw kernfit::InputError("the model is null");
    model->session->set_shapes(shapes);
    model->follow_session();
  });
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
