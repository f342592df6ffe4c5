#include "interop/emulator/emulator.h"

#include <mutex>

#include "measure/emulate/emulated_device.h"

namespace kernfit {
namespace {

/// A kernel's shared memory is a static variable of its module, which execution contexts share.
std::recursive_mutex turn;

class SharedEmulator final : public EmulatedDevice {
 public:
  using EmulatedDevice::EmulatedDevice;

  void enter() override { turn.lock(); }
  void leave() noexcept override { turn.unlock(); }
};

}  // namespace

std::shared_ptr<Device> open_emulator(const Bundle& bundle) {
  return std::make_shared<SharedEmulator>(
      Target{.name = bundle.target, .arch = bundle.arch, .memory_mib = INT32_MAX});
}

}  // namespace kernfit
