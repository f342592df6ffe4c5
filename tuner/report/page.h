#pragma once

#include "tuner/report/summary.h"

namespace kernfit {

struct ReportedLog {
  /// As the user named it.
  std::string name;
  std::vector<BoardSummary> boards;
};

/// One HTML file that loads nothing and has no script. `log` gives the winners' sources. Each board is
/// compared with the same board and mode in `other`, or else with its first board in that mode.
std::string report_page(const std::string& title, const ReportedLog& reported, const TuningLog& log,
                        const ReportedLog& other);

}  // namespace kernfit
