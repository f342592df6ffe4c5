#pragma once

// The parts of the worker protocol that both ends share. docs/protocol.md describes the whole.

#include "core/binary.h"
#include "core/device_report.h"
#include "core/timing.h"
#include "kernfit/measurement.h"
#include "measure/rpc/channel.h"

namespace kernfit {

constexpr std::int64_t kProtocolVersion = 1;

/// A request of this type that carries a binary: its source in the head, its cubin as the payload.
Message request_with(std::string_view type, const Binary& binary);
Binary binary_of(const Message& request);

/// Adds a check to a request. Its contents follow the cubin in the payload.
void attach(const Check& check, Message& request);
Check check_of(const Message& request);

Json to_json(const DeviceReport& report);
Json to_json(const Timing& timing);
Json to_json(const Measurement& measurement);

DeviceReport device_report_from_json(const Json& json);
Timing timing_from_json(const Json& json);
Measurement measurement_from_json(const Json& json);

}  // namespace kernfit
