#pragma once

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "tests/driver/native_harness.h"

namespace kernfit::test {

/// The GPU behind the test driver. The harness runs as host code. Every other kernel writes zeros over the
/// buffers that are still poisoned, so tests tune a layer whose right output is zero. Its times are made up.
///
/// The file `test-gpu` in the working folder has a KEY=VALUE on each line, and is read again for each module:
///   name, arch, sm_count, driver, gpus, uuid   what the driver reports
///   memory_mib, free_mib, integrated, watchdog likewise
///   init_status                                what cuInit returns
///   longest_reference                          the most blocks that the watchdog lets a reference have
///   registers                                  of each candidate, once loaded
///   peak_us                                    the time of each kernel that measures a peak rate
///   slowdown                                   a factor on all times
///   in_model                                   1 if in a model's graph kernels rank as they do alone, -1 if
///                                              the other way round
///   trial_ms                                   the real time that a candidate takes
///   busy_folder                                exists while a candidate runs; a worker that finds it crashes
///   faults                                     what the first, second, ... candidate does whenever it is
///   loaded
/// `candidates` gets a line for each load, and `worker` the id of the latest process. `maps` gets one for
/// each tensor map that is encoded, and `edges` for each edge of a model's graph, whose kernels only take
/// time.
class SimulatedGpu {
 public:
  struct Function {
    native::Kernel run;
    double time_us = 1;
    int registers = 32;
    double most_blocks = 1e10;
  };

  static constexpr int kIllegalAddress = 700;

  SimulatedGpu() {
    read_settings();
    std::ofstream("worker") << getpid();
  }

  [[nodiscard]] std::string text(const std::string& key, const std::string& fallback) const {
    return settings_.contains(key) ? settings_.at(key) : fallback;
  }
  [[nodiscard]] double number(const std::string& key, double fallback) const {
    return settings_.contains(key) ? std::stod(settings_.at(key)) : fallback;
  }

  void read_settings() {
    std::ifstream file("test-gpu");
    for (std::string key, value; std::getline(file, key, '=') && std::getline(file, value);)
      settings_[key] = value;
  }

  Function function(std::size_t cubin, const std::string& name) {
    if (harness_.contains(name)) return {harness_.at(name)};
    if (name == "control") return {[](void** /*arguments*/) {}, 30};
    if (name.starts_with("peak_"))
      return {[this](void** /*arguments*/) { write_outputs(0); }, number("peak_us", 1)};
    if (name == "reference")
      return {[this](void** /*arguments*/) { write_outputs(0); }, 1, 32, number("longest_reference", 1e10)};
    const std::string fault = begin_candidate(cubin);
    if (fault == "wrong") return {[this](void** /*arguments*/) { write_outputs(0x3c); }, 0.1};
    if (fault == "illegal") return {[this](void** /*arguments*/) { status = kIllegalAddress; }};
    return {[this](void** /*arguments*/) { write_outputs(0); }, 5 + static_cast<double>(cubin % 1000) / 100,
            static_cast<int>(number("registers", 32))};
  }

  [[nodiscard]] double time_in_model_us(const Function& function) const {
    return 10 + number("in_model", 1) * (function.time_us - 10);
  }

  /// By address, with their guard bands.
  std::map<unsigned char*, std::vector<unsigned char>> allocations;
  double clock_us = 0;
  /// A fault is sticky, as on a real GPU.
  int status = 0;

 private:
  void write_outputs(unsigned char value) {
    constexpr std::ptrdiff_t kGuardBytes = 4096;
    for (auto& [address, bytes] : allocations) {
      if (std::ssize(bytes) < 2 * kGuardBytes) continue;
      const auto begin = bytes.begin() + kGuardBytes;
      const auto end = bytes.end() - kGuardBytes;
      if (std::all_of(begin, end, [](unsigned char byte) { return byte == 0xff; }))
        std::fill(begin, end, value);
    }
  }

  /// Gives the fault that is left for the kernel itself.
  std::string begin_candidate(std::size_t cubin) const {
    std::ofstream("candidates", std::ios::app) << cubin << '\n';
    const std::string busy = text("busy_folder", "");
    if (!busy.empty() && !std::filesystem::create_directory(busy)) std::abort();
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(number("trial_ms", 0)));
    if (!busy.empty()) std::filesystem::remove(busy);

    const auto [fault, is_first_load] = fault_of(cubin);
    if (fault == "down" || (fault == "down_once" && is_first_load)) kill(getppid(), SIGKILL);
    if (fault == "killed" || (fault == "killed_once" && is_first_load)) raise(SIGKILL);
    if (fault == "endless" || fault == "down" || (is_first_load && fault.ends_with("_once"))) pause();
    return fault;
  }

  [[nodiscard]] std::pair<std::string, bool> fault_of(std::size_t cubin) const {
    if (!settings_.contains("faults")) return {};
    std::istringstream faults(settings_.at("faults"));
    std::map<std::size_t, std::pair<std::string, int>> loads;
    std::ifstream journal("candidates");
    for (std::size_t loaded = 0; journal >> loaded;) {
      if (loads[loaded].second++ == 0) std::getline(faults, loads[loaded].first, ',');
    }
    return {loads[cubin].first, loads[cubin].second == 1};
  }

  std::map<std::string, native::Kernel> harness_ = native::harness_kernels();
  std::map<std::string, std::string> settings_;
};

}  // namespace kernfit::test
