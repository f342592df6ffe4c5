#include "kernels/ir/schedule.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/text.h"
#include "core/typing.h"

namespace kernfit {
namespace {

constexpr std::array<std::string_view, 6> kAxisNames = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                                        "threadIdx.x", "threadIdx.y", "threadIdx.z"};
constexpr std::array<std::string_view, 4> kSpaceNames = {"global", "shared", "registers", "host"};
constexpr std::size_t kLongestName = 64;
constexpr std::size_t kMostLoopsInStep = 32;

struct Printer {
  std::string operator()(const step::Split& s) const {
    return fmt::format("split {} {} -> {} {}", s.loop, s.factor, s.outer, s.inner);
  }
  std::string operator()(const step::Fuse& s) const {
    return fmt::format("fuse {} -> {}", fmt::join(s.loops, " "), s.fused);
  }
  std::string operator()(const step::Reorder& s) const {
    return fmt::format("reorder {}", fmt::join(s.loops, " "));
  }
  std::string operator()(const step::Bind& s) const {
    return fmt::format("bind {} {}", s.loop, to_string(s.axis));
  }
  std::string operator()(const step::Cluster& s) const { return "cluster " + s.loop; }
  std::string operator()(const step::Serial& s) const { return "serial " + s.loop; }
  std::string operator()(const step::Unroll& s) const { return "unroll " + s.loop; }
  std::string operator()(const step::Vectorize& s) const { return "vectorize " + s.loop; }
  std::string operator()(const step::Stage& s) const {
    const std::string text = fmt::format("stage {} {}", s.buffer, to_string(s.space));
    return s.pipeline_stages == 1 ? text : fmt::format("{} {}", text, s.pipeline_stages);
  }
  std::string operator()(const step::Occupancy& s) const { return fmt::format("occupancy {}", s.blocks); }
  std::string operator()(const step::Call& s) const {
    return fmt::format("call {} {}", s.routine, fmt::join(s.loops, " "));
  }
};

/// The words of one step, taken from left to right.
class Words {
 public:
  Words(std::span<const std::string_view> words, std::string_view form) : rest_(words), form_(form) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  std::string name() {
    const std::string word = lower_case(next());
    if (word.size() > kLongestName ||
        word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != word.npos) {
      refuse(fmt::format("'{}' is not a name of up to {} letters, digits and '_'", printable(word),
                         kLongestName));
    }
    return word;
  }

  std::vector<std::string> names() {
    std::vector<std::string> all = {name()};
    while (!done() && rest_.front() != "->") {
      if (all.size() == kMostLoopsInStep) refuse(fmt::format("more than {} loops", kMostLoopsInStep));
      all.push_back(name());
    }
    return all;
  }

  std::int64_t count() {
    const std::string_view word = next();
    const std::int64_t value = parse_integer(word).value_or(0);
    if (value < 1 || value > INT32_MAX) {
      refuse(fmt::format("'{}' is not a whole number from 1 to {}", printable(word), INT32_MAX));
    }
    return value;
  }

  template <class Enum>
  Enum choice(std::span<const std::string_view> known) {
    const std::string_view word = next();
    const auto found = std::ranges::find(known, lower_case(word), lower_case);
    if (found == known.end()) {
      refuse(fmt::format("unknown '{}'; {}", printable(word), suggest(word, {known.begin(), known.end()})));
    }
    return static_cast<Enum>(found - known.begin());
  }

  /// The name after `->`.
  std::string result() {
    if (next() != "->") refuse("'->' is missing");
    return name();
  }

  void finish() const {
    if (!done()) refuse(fmt::format("'{}' is one word too many", printable(rest_.front())));
  }

 private:
  std::string_view next() {
    if (done()) refuse("the step is cut short");
    const std::string_view word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw input_error("{} (the form is: {})", cause, form_);
  }

  std::span<const std::string_view> rest_;
  std::string_view form_;
};

struct StepReader {
  std::string_view form;
  Step (*read)(Words&);
};

constexpr std::array<StepReader, 11> kReaders = {{
    {"split LOOP FACTOR -> OUTER INNER",
     [](Words& w) -> Step { return step::Split{w.name(), w.count(), w.result(), w.name()}; }},
    {"fuse LOOP... -> FUSED", [](Words& w) -> Step { return step::Fuse{w.names(), w.result()}; }},
    {"reorder LOOP...", [](Words& w) -> Step { return step::Reorder{w.names()}; }},
    {"bind LOOP AXIS",
     [](Words& w) -> Step { return step::Bind{w.name(), w.choice<LaunchAxis>(kAxisNames)}; }},
    {"cluster LOOP", [](Words& w) -> Step { return step::Cluster{w.name()}; }},
    {"serial LOOP", [](Words& w) -> Step { return step::Serial{w.name()}; }},
    {"unroll LOOP", [](Words& w) -> Step { return step::Unroll{w.name()}; }},
    {"vectorize LOOP", [](Words& w) -> Step { return step::Vectorize{w.name()}; }},
    {"stage BUFFER SPACE [SLOTS]",
     [](Words& w) -> Step {
       return step::Stage{w.name(), w.choice<MemorySpace>(kSpaceNames), w.done() ? 1 : w.count()};
     }},
    {"occupancy BLOCKS", [](Words& w) -> Step { return step::Occupancy{w.count()}; }},
    {"call ROUTINE LOOP...", [](Words& w) -> Step { return step::Call{w.name(), w.names()}; }},
}};

Step parse_step(std::span<const std::string_view> words) {
  const auto keyword = [](const StepReader& known) { return split_words(known.form).front(); };
  const StepReader& reader = find_named(kReaders, words.front(), "step", keyword);
  Words operands(words.subspan(1), reader.form);
  Step result = reader.read(operands);
  operands.finish();
  return result;
}

std::string with_spaced_arrow(std::string_view line) {
  const std::size_t arrow = line.find("->");
  if (arrow == std::string_view::npos) return std::string(line);
  return fmt::format("{} -> {}", line.substr(0, arrow), line.substr(arrow + 2));
}

}  // namespace

std::string_view to_string(LaunchAxis axis) { return kAxisNames.at(static_cast<std::size_t>(axis)); }

std::string_view to_string(MemorySpace space) { return kSpaceNames.at(static_cast<std::size_t>(space)); }

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule.steps) text += std::visit(Printer{}, step) + '\n';
  return text;
}

Schedule parse_schedule(std::string_view text, const std::string& file) {
  Schedule schedule{.file = file};
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const std::string spaced = with_spaced_arrow(plain_typing(line.substr(0, line.find('#'))));
    const auto words = split_words(spaced);
    if (words.empty()) continue;
    if (schedule.steps.size() == kMaxScheduleSteps)
      throw input_error("{}:{}: a schedule has at most {} steps", file, number, kMaxScheduleSteps);
    schedule.steps.push_back(blaming(fmt::format("{}:{}", file, number), [&] { return parse_step(words); }));
    schedule.lines.push_back(number);
  }
  if (schedule.steps.empty()) throw input_error("{} holds no schedule steps", file);
  return schedule;
}

}  // namespace kernfit
