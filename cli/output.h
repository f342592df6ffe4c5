#pragma once

#include "core/json.h"
#include "runtime/run/printing.h"
#include "tuner/log/record.h"

namespace kernfit::cli {

/// The keys that every command gives a record.
JsonObject record_json(const Record& record);

}  // namespace kernfit::cli
