#include "interop/onnxruntime/ort.h"

#include "core/terminal.h"

namespace kernfit::ort {
namespace {

const OrtApi* the_api = nullptr;
const OrtEpApi* the_ep_api = nullptr;

}  // namespace

void set_api(const OrtApi& api) {
  the_api = &api;
  the_ep_api = api.GetEpApi();
}

const OrtApi& api() { return *the_api; }
const OrtEpApi& ep_api() { return *the_ep_api; }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  throw EnvironmentError(api().GetErrorMessage(status));
}

void Logger::log(OrtLoggingLevel level, const std::string& message) const {
  check(api().Logger_LogMessage(logger_, level, without_controls(message).c_str(), "kernfit", 0, ""));
}

}  // namespace kernfit::ort
