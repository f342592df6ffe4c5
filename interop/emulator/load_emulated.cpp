// libkernfit_emulator has all of kernfit/runtime.h, and this one function more. The Python package uses it.

#include "interop/emulator/emulator.h"
#include "runtime/c_model.h"

/// Like kernfit_load, for a model that runs on the CPU through kernfit_run_host. It needs a C++ compiler.
extern "C" kernfit_status kernfit_load_emulated(const char* path, kernfit_model** model) {
  return kernfit::guarded([&] {
    if (path == nullptr || model == nullptr)
      throw kernfit::InputError("kernfit_load_emulated takes a path, and a place for the model");
    *model = nullptr;
    kernfit::Bundle bundle = kernfit::read_bundle(path);
    const std::shared_ptr<kernfit::Device> device = kernfit::open_emulator(bundle);
    const kernfit::DeviceScope scope(*device);
    *model = new kernfit_model(device, std::make_unique<kernfit::Session>(std::move(bundle), *device));
  });
}
