#pragma once

// The parts of the worker protocol that both ends share. docs/protocol.md describes the whole.

#include "core/binary.h"
#include "core/device_report.h"
#include "core/timing.h"
#include "kernfit/measurement.h"
#include "measure/rpc/link.h"

namespace kernfit {

constexpr std::int64_t kProtocolVersion = 1;

/// What kernfit-server adds to its worker's answer to `hello`.
struct ServerReport {
  std::string version;
  /// Changes when the board has been down, and not when only the link was.
  std::string instance;
  /// The GPU that this connection uses, and all that the server offers.
  std::int64_t gpu = 0;
  std::vector<std::int64_t> gpus;
  /// The board's own NVRTC that suits this GPU, as 10020 for 10.2; 0 for none.
  std::int64_t nvrtc_version = 0;
  /// How many compiles it runs at once.
  std::int64_t compilers = 0;
};

/// Throws EnvironmentError unless a `hello` names our version.
void require_same_protocol(const Message& hello);

/// The parts of a plan that older workers cannot run. A worker's `hello` lists those that it can.
std::vector<std::string> known_features();
std::vector<std::string> features_of(const Message& hello);
/// Rejects a plan that needs a feature which is not among `features`.
std::optional<Rejection> lack_of_features(const Plan& plan, const std::vector<std::string>& features);

/// A request whose payload begins with a binary: its cubin, then its source.
Message request_with(std::string_view type, Seconds limit, const Binary& binary);
Binary binary_of(const Message& request);

/// Adds a check to a request. Its contents follow the binary in the payload.
void attach(const Check& check, Message& request);
Check check_of(const Message& request);

Json to_json(const DeviceReport& report);
Json to_json(const ServerReport& report);
Json to_json(const Timing& timing);
Json to_json(const Measurement& measurement);

DeviceReport device_report_from_json(const Json& json);
ServerReport server_report_from_json(const Json& json);
Timing timing_from_json(const Json& json);
Measurement measurement_from_json(const Json& json);

}  // namespace kernfit
