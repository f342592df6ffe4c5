#pragma once

// What a report says, apart from how it looks.

#include <map>

#include "model/graph/tasks.h"
#include "tuner/log/tuning_log.h"

namespace kernfit {

/// The best time after so many trials.
struct Improvement {
  std::int64_t trials = 0;
  double time_us = 0;
};

struct LayerSummary {
  std::string workload;
  std::string label;
  std::int64_t count = 1;
  Record winner;
  double time_us = 0;
  std::int64_t trials = 0;
  std::vector<Improvement> history;
  // These are 0 where they are unknown, as for a user kernel or a board that has no target file.
  double flops = 0;
  double bytes = 0;
  double roofline_us = 0;
  double peak_flops_per_us = 0;

  [[nodiscard]] double total_us() const { return time_us * static_cast<double>(count); }
};

struct RejectionSummary {
  std::int64_t count = 0;
  Finding example;
  std::string workload;
};

/// One device in one mode, so that no sum mixes times that do not compare.
struct BoardSummary {
  std::string target;
  std::string device;
  Mode mode = Mode::Measured;
  /// The board's memory bandwidth, or 0 if it is unknown.
  double bytes_per_us = 0;
  /// Sorted by total time, the slowest first.
  std::vector<LayerSummary> layers;
  /// Workloads that have no winner here.
  std::vector<std::string> missing;
  std::int64_t trials = 0;
  /// By verdict and resource.
  std::map<std::string, RejectionSummary> rejections;

  [[nodiscard]] double total_us() const;
  /// The total, had each layer stopped after so many trials. A layer counts with its first time until it has
  /// one.
  [[nodiscard]] std::vector<Improvement> history() const;
};

/// The measured boards first. With tasks, only those are taken, each with its count; without, every workload
/// of the log counts once.
std::vector<BoardSummary> summarize(const TuningLog& log, const std::vector<Task>& tasks,
                                    const RecordFilter& filter);

}  // namespace kernfit
