#pragma once

#include <string>

namespace kernfit {

/// SQL for how much the outcome in a row of `table` counts when one kernel has several, from 0 to 3. A wrong
/// result is final. A finalist's time, a fault or a hang outweighs a quick time, and that outweighs a
/// rejection that may have been the machine's doing, such as a lack of memory.
inline std::string standing_of(const std::string& table) {
  return "(CASE WHEN " + table + ".verdict = 'wrong_result' THEN 3 WHEN " + table + ".confirmed OR " + table +
         ".verdict IN ('device_fault', 'timeout') THEN 2 ELSE " + table + ".verdict = 'valid' END)";
}

}  // namespace kernfit
