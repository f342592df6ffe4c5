#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/device_report.h"
#include "kernfit/target.h"

namespace kernfit {

/// A whole-number member of Target, and its key in target files.
struct TargetField {
  std::string_view key;
  std::int64_t Target::* member;
  bool may_be_zero = false;
};

std::span<const TargetField> target_fields();

/// The boards and architectures of configs/targets, by architecture and then by name.
const std::vector<Target>& known_targets();

/// A board, an architecture or a TOML file. Throws InputError with the nearest names.
Target find_target(std::string_view name_or_path);

/// A connected GPU as a target: its board's or architecture's file, overridden by the driver's report.
Target target_of(const DeviceReport& report);

/// Whether `target` names the connected GPU: its board, or its bare architecture.
bool describes(const Target& target, const Target& connected);

/// A target file that find_target reads back.
std::string target_file_text(const Target& target);

}  // namespace kernfit
