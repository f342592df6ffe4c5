#include "cli/doctor.h"

#include <algorithm>

#include "cli/self_test.h"
#include "core/board_identity.h"
#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"

namespace kernfit {
namespace {

using Status = Diagnosis::Status;

/// Below the first, nothing can be tuned. The second is what ResNet-50's largest layer needs at batch 32.
constexpr std::int64_t kLeastFreeMib = 32;
constexpr std::int64_t kComfortableFreeMib = 512;

class Examination {
 public:
  Examination(const MeasurementOptions& options, bool tests_boards)
      : options_(options), tests_boards_(tests_boards), target_(options.target) {}

  std::vector<Diagnosis> run() && {
    const bool compiler = step("compiler", true, [&] { return find_compilers(); });
    check_toolkit();
    options_.remotes.addresses.empty() ? examine_local_gpu(compiler) : examine_remotes();
    if (!step("cubin cache", true, [&] { return try_cache(); })) {
      results_.back().status = Status::Warning;
      results_.back().remedy =
          "set XDG_CACHE_HOME to a folder that can be written; until then every run compiles afresh";
    }
    return std::move(results_);
  }

 private:
  void examine_local_gpu(bool compiler) {
    const bool driver = step("driver", true, [&] { return open_gpu(); });
    if (!driver && options_.target) results_.back().status = Status::Warning;
    step("device", driver, [&] { return describe_gpu(); });
    const bool versions = step("versions", compiler && target_, [&] { return match_versions(); });
    if (step("memory", driver, [&] { return describe_memory(); })) judge_memory();
    test_board(options_, step("known-good kernel", versions, [&] { return run_kernel(options_); }));
  }

  void examine_remotes() {
    bool all_work = true;
    for (const RemoteAddress& address : options_.remotes.addresses) {
      MeasurementOptions alone = options_;
      alone.remotes.addresses = {address};
      std::vector<WorkerClient> gpus;
      const bool reached = step("remote", true, [&] {
        gpus = reach_remotes(alone.remotes, alone.notify);
        return describe_server(address, gpus.front());
      });
      for (const WorkerClient& gpu : gpus) {
        if (gpu.is_connected()) examine_remote_gpu(gpu, alone);
      }
      if (!reached) step("known-good kernel", false, [] { return ""; });
      all_work = all_work && results_.back().status == Status::Ok;
    }
    // Then the boards' own compilers did the work.
    if (all_work && results_.front().status == Status::Failed) results_.front().status = Status::Warning;
  }

  [[nodiscard]] std::string describe_server(const RemoteAddress& address, const WorkerClient& client) const {
    const ServerReport& server = client.server();
    const char* tcp = options_.remotes.link.key ? "TLS" : "TCP without a key";
    return fmt::format("{}: kernfit-server {} through {}, {}", address.text, server.version,
                       address.uses_ssh ? "ssh" : tcp,
                       server.nvrtc_version > 0 ? "with nvrtc " + cuda_version_text(server.nvrtc_version)
                                                : "with no NVRTC of its own");
  }

  void examine_remote_gpu(const WorkerClient& gpu, MeasurementOptions alone) {
    report_ = gpu.report();
    alone.remotes.gpu = gpu.server().gpu;
    step("driver", true, [&] { return "runs CUDA " + cuda_version_text(report_.driver_version); });
    step("device", true, [&] { return describe_gpu(); });
    if (step("memory", true, [&] { return describe_memory(); })) judge_memory();
    test_board(alone, step("known-good kernel", true, [&] { return run_kernel(alone); }));
  }

  void test_board(const MeasurementOptions& options, bool works) {
    if (!tests_boards_) return;
    step("self-test", works, [&] {
      TrialPipeline pipeline(open_measurement(options));
      const MeasurementContext& measurement = pipeline.measurement();
      if (measurement.mode != Mode::Measured)
        throw EnvironmentError("it needs the board; run it there, or add --remote");
      results_.push_back(test_rates(pipeline));
      for (const auto test : {test_limits, test_families})
        std::ranges::move(test(measurement), std::back_inserter(results_));
      return fmt::format("ended on {}, with {}{}", measurement.device, measurement.toolchain.name(),
                         report_.module.empty() ? "" : "; " + printable(report_.module));
    });
  }

  /// An EnvironmentError gives its cause, and after its last semicolon the remedy.
  template <class Action>
  bool step(std::string check, bool possible, Action action) {
    Diagnosis result{std::move(check), Status::Skipped, "needs a check above to pass"};
    try {
      if (possible) result = {result.check, Status::Ok, action()};
    } catch (const EnvironmentError& error) {
      const std::string text = error.what();
      const std::size_t mark = text.rfind("; ");
      result = {result.check, Status::Failed, text.substr(0, mark),
                mark == std::string::npos
                    ? "check with nvidia-smi that the GPU is healthy, and reinstall its driver if not"
                    : text.substr(mark + 2)};
    }
    results_.push_back(std::move(result));
    return results_.back().status == Status::Ok;
  }

  std::string find_compilers() {
    toolchains_ = find_toolchains(options_.toolchains);
    std::vector<std::string> names;
    for (const Toolchain& found : toolchains_) {
      const std::string name = fmt::format("{} (sm_{} to sm_{})", found.name(), std::ranges::min(found.archs),
                                           std::ranges::max(found.archs));
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    return joined(names, ", ");
  }

  void check_toolkit() {
    for (const auto& [tool, use] : {std::pair("ptxas", "PTX"), {"nvcc", "source that holds host code"}}) {
      const std::vector<Toolchain> found = find_toolkit_programs(tool);
      results_.push_back(found.empty()
                             ? Diagnosis{tool, Status::Warning,
                                         fmt::format("not found; only 'verify' needs it, for {}", use),
                                         "run scripts/setup, or install a CUDA toolkit"}
                             : Diagnosis{tool, Status::Ok,
                                         fmt::format("{} at {}", found.front().name(), found.front().path)});
    }
  }

  std::string open_gpu() {
    report_ = WorkerClient(options_.worker).report();
    const Target connected = target_of(report_);
    measures_ = !options_.target || describes(*options_.target, connected);
    if (measures_) target_ = connected;
    return "runs CUDA " + cuda_version_text(report_.driver_version);
  }

  [[nodiscard]] std::string describe_gpu() const {
    const Target gpu = target_of(report_);
    return fmt::format("{}: sm_{}, {} SMs, known as '{}'", gpu.description, gpu.arch, gpu.sm_count, gpu.name);
  }

  [[nodiscard]] std::string match_versions() const {
    const Target target = target_.value_or(Target{});
    const Toolchain chosen = choose_toolchain(
        toolchains_, target, measures_ ? std::optional(report_.driver_version) : std::nullopt);
    return fmt::format("{} at {} suits {}{}", chosen.name(), chosen.path, target.name,
                       measures_ ? " and its driver" : "");
  }

  [[nodiscard]] std::string describe_memory() const {
    return fmt::format("{} MiB free of {}", report_.free_memory >> 20, target_of(report_).memory_mib);
  }

  void judge_memory() {
    if (report_.free_memory >> 20 >= kComfortableFreeMib) return;
    results_.back().status = report_.free_memory >> 20 < kLeastFreeMib ? Status::Failed : Status::Warning;
    results_.back().remedy = "stop the other programs that nvidia-smi lists; on a Jetson, the desktop too";
  }

  static std::string run_kernel(const MeasurementOptions& options) {
    const MeasurementContext measurement = open_measurement(options);
    if (measurement.mode != Mode::Measured) return "compiled; there is no such GPU to run it on";
    if (options.remotes.addresses.empty()) return "compiled, ran and gave the right result";
    return fmt::format("compiled with {} {}, ran and gave the right result",
                       measurement.board_compilers ? "the board's" : "this machine's",
                       measurement.toolchain.name());
  }

  [[nodiscard]] std::string try_cache() const {
    if (options_.compiling.cache.empty()) throw EnvironmentError("there is no home folder");
    const std::filesystem::path probe = options_.compiling.cache / "probe";
    write_file(probe, "");
    std::filesystem::remove(probe);
    return options_.compiling.cache;
  }

  const MeasurementOptions& options_;
  bool tests_boards_;
  std::optional<Target> target_;
  std::vector<Toolchain> toolchains_;
  DeviceReport report_;
  bool measures_ = false;
  std::vector<Diagnosis> results_;
};

}  // namespace

std::string_view to_string(Diagnosis::Status status) {
  constexpr std::array kNames = {"ok", "warning", "failed", "skipped"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::vector<Diagnosis> examine(const MeasurementOptions& options, bool tests_boards) {
  return Examination(options, tests_boards).run();
}

}  // namespace kernfit
