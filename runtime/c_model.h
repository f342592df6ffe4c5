#pragma once

// What stands behind the C API's handle.

#include "kernfit/errors.h"
#include "kernfit/runtime.h"
#include "runtime/session.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name
struct kernfit_model {
  struct Tensor {
    kernfit_tensor described;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> least;
    std::vector<std::int64_t> most;
  };

  /// The device must be current.
  kernfit_model(std::shared_ptr<kernfit::Device> its_device, std::unique_ptr<kernfit::Session> its_session);
  kernfit_model(const kernfit_model&) = delete;
  kernfit_model& operator=(const kernfit_model&) = delete;

  /// Gives the tensors the session's present shapes.
  void follow_session();

  std::shared_ptr<kernfit::Device> device;
  std::unique_ptr<kernfit::Session> session;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

namespace kernfit {

std::string& last_error();

/// No exception crosses into C.
template <class Action>
kernfit_status guarded(Action action) noexcept {
  try {
    action();
    return KERNFIT_OK;
  } catch (const InputError& error) {
    last_error() = error.what();
    return KERNFIT_BAD_INPUT;
  } catch (const std::exception& error) {
    last_error() = error.what();
    return KERNFIT_BAD_ENVIRONMENT;
  }
}

}  // namespace kernfit
