#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/shared_library.h"

namespace kernfit {

/// libcuda.so.1, called by fixed, versioned names: a new cuda.h maps the plain names to versions that old
/// drivers lack. The arguments' types are the signature, so they must be those that the driver declares.
class Driver {
 public:
  using Handle = void*;
  using Owner = std::unique_ptr<void, std::function<void(void*)>>;

  /// Throws EnvironmentError, with the remedy, where there is no driver.
  Driver();

  template <class Signature>
  Signature* function(const char* name) const {
    return library_.get<Signature>(name);
  }

  template <class... Arguments>
  int status_of(const char* name, Arguments... arguments) const {
    return function<int(Arguments...)>(name)(arguments...);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(name, status_of(name, arguments...));
  }

  /// Throws DeviceError unless the status is success.
  void check(std::string_view name, int status) const;
  [[nodiscard]] std::string describe(int status) const;

  [[nodiscard]] Owner own(Handle handle, const char* destroy) const {
    return {handle, [this, destroy](Handle owned) { status_of(destroy, owned); }};
  }

  /// For a function whose first parameter receives a handle.
  template <class... Arguments>
  [[nodiscard]] Owner create(const char* name, const char* destroy, Arguments... arguments) const {
    Handle handle = nullptr;
    call(name, &handle, arguments...);
    return own(handle, destroy);
  }

 private:
  SharedLibrary library_;
};

}  // namespace kernfit
