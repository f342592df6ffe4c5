#include "cli/progress_display.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

#include "cli/output.h"
#include "core/files.h"
#include "core/terminal.h"

namespace kernfit::cli {
namespace {

constexpr Seconds kRedrawEvery{0.1};
constexpr Seconds kLineEvery{5};
constexpr Seconds kRelayEvery{0.5};
constexpr const char* kClearLine = "\r\x1b[K";

bool has_terminal() { return isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"; }

/// The Python package draws the progress itself, from lines of the form "progress FRACTION STATUS".
bool is_relayed() { return environment("KERNFIT_PROGRESS") == "relay"; }

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string status_text(const TuneProgress& progress, Mode mode) {
  std::string text = fmt::format("{:3.0f}%", std::floor(100 * progress.fraction));
  if (progress.in_finals) {
    text += "  confirming finalists";
  } else if (progress.trials > 0 && progress.fraction > 0) {
    text +=
        fmt::format("  {} left", clock_text(progress.elapsed * (1 - progress.fraction) / progress.fraction));
  }
  text += "  " + counted(progress.trials, "trial");
  // A range's smaller sizes add up to no model.
  if (progress.tasks_with_a_time < progress.tasks || progress.total_us == 0) {
    return text + fmt::format("  {} of {} tasks have a time", progress.tasks_with_a_time, progress.tasks);
  }
  return text + fmt::format("  {} total {} us", to_string(mode), figure(progress.total_us));
}

}  // namespace

ProgressDisplay::ProgressDisplay(Mode mode)
    : mode_(mode), terminal_(has_terminal()), next_(terminal_ || is_relayed() ? Seconds() : kLineEvery) {}

ProgressDisplay::~ProgressDisplay() {
  if (terminal_) std::fputs(kClearLine, stderr);
}

void ProgressDisplay::show(const TuneProgress& progress) {
  if (progress.elapsed >= next_) draw(progress.fraction, progress.elapsed, status_text(progress, mode_));
}

void ProgressDisplay::show(std::size_t done, std::size_t all, Seconds elapsed) {
  const double fraction = static_cast<double>(done) / static_cast<double>(all);
  if (elapsed >= next_)
    draw(fraction, elapsed,
         fmt::format("{} of {}  {} left", done, all, clock_text(elapsed * (1 - fraction) / fraction)));
}

void ProgressDisplay::draw(double fraction, Seconds elapsed, const std::string& status) {
  if (is_relayed()) {
    next_ = elapsed + kRelayEvery;
    print_err("progress {:.3f} {}\n", fraction, status);
    return;
  }
  // A long run's log file gets about a hundred lines, not thousands.
  next_ = elapsed + (terminal_ ? kRedrawEvery : std::max(kLineEvery, elapsed / 20));
  if (!terminal_) {
    print_err("{}\n", status);
    return;
  }
  constexpr std::size_t kBarWidth = 20;
  const auto filled = static_cast<std::size_t>(fraction * kBarWidth);
  const std::string line = fmt::format("[{:.<{}}] {}", std::string(filled, '#'), kBarWidth, status);
  std::fputs((kClearLine + line.substr(0, terminal_width() - 1)).c_str(), stderr);
}

void print_line(const std::string& line) {
  std::fputs(fmt::format("{}{}\n", has_terminal() ? kClearLine : "", without_controls(line)).c_str(), stderr);
}

std::string clock_text(Seconds time) {
  const std::int64_t seconds = std::llround(time.count());
  if (seconds < 3600) return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

}  // namespace kernfit::cli
