#pragma once

#include "tuner/report/summary.h"

namespace kernfit {

/// Escapes text for an element or a quoted attribute.
std::string html_text(std::string_view text);

// Each is an <svg> element, or empty where there is nothing to draw.

/// Each layer's rate against its arithmetic intensity, under the board's peaks. A dot links to `ID-N`, for
/// layer N.
std::string roofline_chart(const BoardSummary& board, std::string_view id);
std::string history_chart(const std::vector<Improvement>& history, std::int64_t trials);

}  // namespace kernfit
