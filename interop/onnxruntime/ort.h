#pragma once

// ONNX Runtime's C API with exceptions. Its C++ header would double the time to compile each file.

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "core/errors.h"

namespace kernfit::ort {

constexpr const char* kProviderName = "KernfitExecutionProvider";
/// That of ONNX Runtime 1.24, the first in which a plug-in can add a device. Later headers work too.
constexpr std::uint32_t kApiVersion = 24;

void set_api(const OrtApi& api);
const OrtApi& api();
const OrtEpApi& ep_api();

/// Throws EnvironmentError with the message of a status that is not null.
void check(OrtStatus* status);

/// No exception crosses into ONNX Runtime.
template <class Action>
OrtStatus* guarded(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const InputError& error) {
    return api().CreateStatus(ORT_INVALID_ARGUMENT, (std::string("kernfit: ") + error.what()).c_str());
  } catch (const std::exception& error) {
    // Python would take ORT_EP_FAIL as a reason to go on with the CPU.
    return api().CreateStatus(ORT_FAIL, (std::string("kernfit: ") + error.what()).c_str());
  }
}

/// The result of a function that gives it through its last parameter.
template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// For the pairs of functions that give a list's length and its elements.
template <class Element, class Count, class Fill, class Owner>
std::vector<Element> get_list(Count count, Fill fill, const Owner* owner) {
  std::vector<Element> elements(get<std::size_t>(count, owner));
  if (!elements.empty()) check(fill(owner, elements.data(), elements.size()));
  return elements;
}

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

/// A session's log. ONNX Runtime prints its warnings by default.
class Logger {
 public:
  explicit Logger(const OrtLogger* logger) : logger_(logger) {}

  void info(const std::string& message) const { log(ORT_LOGGING_LEVEL_INFO, message); }
  void warn(const std::string& message) const { log(ORT_LOGGING_LEVEL_WARNING, message); }

 private:
  void log(OrtLoggingLevel level, const std::string& message) const;

  const OrtLogger* logger_;
};

}  // namespace kernfit::ort
