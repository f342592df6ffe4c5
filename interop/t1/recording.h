#pragma once

#include <filesystem>
#include <map>

#include "core/space.h"
#include "kernfit/measurement.h"
#include "kernfit/verdict.h"

namespace kernfit::t1 {

/// A T4 result file, a cache of Kernel Tuner's, or KTT's results. It gives away only the answer for one
/// config at a time.
class Recording {
 public:
  /// Reads plain or gzipped text. Throws InputError, also if no result belongs to the space.
  Recording(const std::filesystem::path& path, Space space);

  /// A config that was never recorded is a `constraint`.
  [[nodiscard]] Outcome<Measurement> look_up(const Config& config) const;
  /// Identifies the file's contents.
  [[nodiscard]] const std::string& digest() const { return digest_; }

 private:
  Space space_;
  std::map<std::vector<std::int64_t>, std::variant<Measurement, Verdict>> answers_;
  std::string digest_;
};

/// A verdict as T4's `invalidity`.
std::string_view invalidity_of(Verdict verdict);

}  // namespace kernfit::t1
