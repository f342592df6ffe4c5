#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace kernfit {

enum class LaunchAxis { BlockX, BlockY, BlockZ, ThreadX, ThreadY, ThreadZ };
enum class MemorySpace { Global, Shared, Registers, Host };

std::string_view to_string(LaunchAxis axis);
std::string_view to_string(MemorySpace space);

/// The steps of a schedule. docs/schedules.md gives their text and meaning.
namespace step {

struct Split {
  std::string loop;
  std::int64_t factor = 1;
  std::string outer;
  std::string inner;
};

struct Fuse {
  std::vector<std::string> loops;
  std::string fused;
};

struct Reorder {
  std::vector<std::string> loops;
};

struct Bind {
  std::string loop;
  LaunchAxis axis = LaunchAxis::BlockX;
};

struct Serial {
  std::string loop;
};

struct Unroll {
  std::string loop;
};

struct Vectorize {
  std::string loop;
};

struct Cluster {
  std::string loop;
};

struct Stage {
  std::string buffer;
  MemorySpace space = MemorySpace::Shared;
  std::int64_t pipeline_stages = 1;
};

struct Occupancy {
  std::int64_t blocks = 1;
};

struct Call {
  std::string routine;
  std::vector<std::string> loops;
};

}  // namespace step

using Step = std::variant<step::Split, step::Fuse, step::Reorder, step::Bind, step::Serial, step::Unroll,
                          step::Vectorize, step::Stage, step::Occupancy, step::Call, step::Cluster>;

struct Schedule {
  std::vector<Step> steps;
  /// Where a parsed schedule came from, and each step's line there. Both are empty for a generated one.
  std::string file;
  std::vector<int> lines;

  void add(std::initializer_list<Step> more) { steps.insert(steps.end(), more); }
  /// The line of a step, in its file or else in the text that to_string gives.
  [[nodiscard]] int line_of(std::size_t index) const {
    return lines.empty() ? static_cast<int>(index) + 1 : lines.at(index);
  }
};

constexpr std::size_t kMaxScheduleSteps = 256;

/// One step a line.
std::string to_string(const Schedule& schedule);

/// Reads what to_string writes, with `#` comments and blank lines. Throws InputError naming `file` and the
/// line.
Schedule parse_schedule(std::string_view text, const std::string& file);

}  // namespace kernfit
