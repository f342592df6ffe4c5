#pragma once

#include <dlfcn.h>

#include <string>

#include "kernfit/errors.h"

namespace kernfit {

/// A library that is opened at run time, so that the program starts where it is absent. It is never closed:
/// NVIDIA's libraries run threads of their own.
class SharedLibrary {
 public:
  /// Throws EnvironmentError with the loader's message.
  explicit SharedLibrary(std::string path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw EnvironmentError(dlerror());
  }

  /// Null where the library lacks it.
  template <class Signature>
  Signature* find(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(handle_, name));
  }

  template <class Signature>
  Signature* get(const char* name) const {
    auto* function = find<Signature>(name);
    if (function == nullptr) throw EnvironmentError(path_ + " is too old: it lacks " + name);
    return function;
  }

 private:
  std::string path_;
  void* handle_;
};

}  // namespace kernfit
