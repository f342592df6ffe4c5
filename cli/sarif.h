#pragma once

#include "core/json.h"
#include "verify/verification.h"

namespace kernfit::cli {

/// How a SARIF file of kernfit's begins.
constexpr std::string_view kSarifStart = R"({"$schema":"https://json.schemastore.org/sarif-2.1.0.json")";

/// The findings, as errors, and the warnings in SARIF 2.1.0. What was not checked is among the notifications.
Json sarif_of(const std::vector<Verification>& results);

}  // namespace kernfit::cli
