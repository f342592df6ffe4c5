#pragma once

// A log as JSON Lines, which read back whole, and as CSV, which does not. docs/log.md describes both.

#include "core/json.h"
#include "tuner/log/record.h"

namespace kernfit {

std::string json_line(const WholeRecord& whole);
std::string json_line(const Start& start);

/// Whether this is a line of kernfit's, in any version of the format.
bool is_log_line(const Json& line);
/// Throws std::exception for a line that is damaged or of a newer format.
std::variant<WholeRecord, Start> read_log_line(const Json& line);

std::string csv_heading();
std::string csv_line(const Record& record);

}  // namespace kernfit
