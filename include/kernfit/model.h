#pragma once

#include <memory>
#include <string>

#include "kernfit/errors.h"
#include "kernfit/runtime.h"

namespace kernfit {

/// kernfit/runtime.h for C++11 and later. Its members throw InputError and EnvironmentError.
class Model {
 public:
  explicit Model(const std::string& bundle, int device = 0) : model_(nullptr, kernfit_free) {
    kernfit_model* loaded = nullptr;
    check(kernfit_load(bundle.c_str(), device, &loaded));
    model_.reset(loaded);
  }

  /// It shares the weights, and runs at the same time.
  Model new_context() const {
    kernfit_model* context = nullptr;
    check(kernfit_new_context(model_.get(), &context));
    return Model(context);
  }

  // Null past the last one.
  const kernfit_tensor* input(size_t index) const { return kernfit_input(model_.get(), index); }
  const kernfit_tensor* output(size_t index) const { return kernfit_output(model_.get(), index); }

  void set_shapes(const int64_t* const* shapes) { check(kernfit_set_shapes(model_.get(), shapes)); }
  void run(const void* const* inputs, void* const* outputs, void* stream) {
    check(kernfit_run(model_.get(), inputs, outputs, stream));
  }
  void run_host(const void* const* inputs, void* const* outputs) {
    check(kernfit_run_host(model_.get(), inputs, outputs));
  }

  void check_sizes() { check(kernfit_check_sizes(model_.get())); }
  int64_t count(size_t output) {
    int64_t size = 0;
    check(kernfit_count(model_.get(), output, &size));
    return size;
  }

 private:
  explicit Model(kernfit_model* context) : model_(context, kernfit_free) {}

  static void check(kernfit_status status) {
    if (status == KERNFIT_BAD_INPUT) throw InputError(kernfit_last_error());
    if (status != KERNFIT_OK) throw EnvironmentError(kernfit_last_error());
  }

  std::unique_ptr<kernfit_model, void (*)(kernfit_model*)> model_;
};

}  // namespace kernfit
