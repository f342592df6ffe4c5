#pragma once

#include "tuner/tune/tune.h"

namespace kernfit::cli {

/// On standard error: a bar that redraws itself on a terminal, and a plain line now and then anywhere else.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(Mode mode = Mode::Measured);
  /// Clears the bar.
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void show(const TuneProgress& progress);
  void show(std::size_t done, std::size_t all, Seconds elapsed);

 private:
  void draw(double fraction, Seconds elapsed, const std::string& status);

  Mode mode_;
  bool terminal_;
  Seconds next_;
};

/// Prints a line to standard error, clearing the bar first. Any thread may call it.
void print_line(const std::string& line);

/// "1:05", or "2:01:05".
std::string clock_text(Seconds time);

}  // namespace kernfit::cli
