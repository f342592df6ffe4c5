// What measuring through kernfit-server costs. docs/boards.md has the results.

#include <list>

#include "core/hash.h"
#include "core/text.h"
#include "measure/boards/measurement_batch.h"
#include "tests/support/random_cases.h"
#include "tests/support/test_board.h"
#include "tuner/tune/measurement_context.h"

namespace kernfit::test {
namespace {

constexpr const char* kUsage = R"(Usage: remote_benchmark MODE [flags of kernfit tune]

Without flags, runs use --strategy random, so that each tries the same candidates.

On the test driver:
  scaling     the rate of trials on 1 to 8 servers, with cached cubins and simulated trials of 20 ms
  memory      a server's memory over 100,000 trials
On this machine's GPU, through TLS on loopback:
  gpu-rate    the rate of trials for ResNet-18, against that without a server
  gpu-faults  each fault's verdict, and the time from then until a good candidate is timed
)";

template <class Action>
double seconds_of(Action action) {
  const auto start = Patience::Clock::now();
  action();
  return Seconds(Patience::Clock::now() - start).count();
}

Command joined(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Rate {
  std::int64_t trials = 0;
  double seconds = 0;

  [[nodiscard]] double per_second() const { return static_cast<double>(trials) / seconds; }
};

/// One whole run into a new log, with its start and its finals.
Rate tune(const Workspace& here, const Command& words) {
  Finished run;
  Rate rate{.seconds = seconds_of([&] {
              run = here.run(joined({"tune", "--verbose", "--seed", "1", "--log", unique_token()}, words));
            })};
  if (run.status != 0) throw EnvironmentError(run.err);
  for (const std::string_view line : split(run.err, '\n')) rate.trials += line.starts_with("trial ") ? 1 : 0;
  return rate;
}

void scaling(const Command& flags) {
  const Workspace here;
  Command run = joined({"--trials", "250", "--nvrtc", test_nvrtc(), "--key-file", "key"}, flags);
  for (int layer = 1; layer <= 8; ++layer)
    run.push_back(fmt::format("conv2d:n={},c=64,h=1,w=1,k=64,r=1,pad=1,stride=2", 8 + layer));
  std::list<TestBoard> boards;
  for (int i = 0; i < 8; ++i) boards.emplace_back("trial_ms=20", Command{"--key-file", here.path("key")});
  const auto on = [&](int count, bool relayed) {
    Command words = run;
    for (auto board = boards.begin(); count-- > 0; ++board)
      words.insert(words.end(), {"--remote", relayed ? board->address() : to_string(board->server_place())});
    return tune(here, words);
  };

  // This run fills the cache, and the relays count for it.
  const Rate first = on(8, true);
  std::int64_t round_trips = 0;
  for (TestBoard& board : boards) round_trips += board.relay().round_trips();
  fmt::print("{:.2f} round trips a trial, with handshakes and finals\n",
             static_cast<double>(round_trips) / static_cast<double>(first.trials));
  Rate alone;
  for (const int count : {1, 2, 4, 8}) {
    const Rate rate = on(count, false);
    if (count == 1) alone = rate;
    fmt::print("servers {}: {} simulated trials in {:.2f} s, {:.1f} a second, {:.2f} times one server's\n",
               count, rate.trials, rate.seconds, rate.per_second(), rate.per_second() / alone.per_second());
  }
}

/// One candidate and its task, on a server.
class Trials {
 public:
  Trials(const HostPort& server, const std::string& key_file, const std::string& nvrtc,
         const std::string& workload)
      : measurement_(
            open_measurement({.toolchains = {toolchain_search().service, nvrtc},
                              .compiling = {.processes = 1, .cache = {}},
                              .remotes = {{parse_remote(to_string(server))}, {read_key_file(key_file)}}})),
        operation_(parse_workload(workload)),
        good_(std::get<Emitted>(first_candidate(*operation_, measurement_.target).emitted)),
        data_(task_data(*operation_, build(operation_->reference()), CheckKind::Exact, 0)),
        good_binary_(build(good_)) {}

  [[nodiscard]] const Emitted& good() const { return good_; }
  [[nodiscard]] VerifiedBinary build(const Emitted& emitted) const {
    return measurement_.trust(emitted.plan, measurement_.pool->submit(emitted.source));
  }
  [[nodiscard]] TrialResult run(const VerifiedBinary& binary, Seconds limit) const {
    return measure(*measurement_.boards, data_, binary, {.repeats = 20, .replays = 5}, limit);
  }
  void run_good() const {
    if (!std::holds_alternative<Measurement>(run(good_binary_, Seconds(60))))
      throw EnvironmentError("a good candidate failed");
  }

 private:
  MeasurementContext measurement_;
  OperationPtr operation_;
  Emitted good_;
  TaskData data_;
  VerifiedBinary good_binary_;
};

double resident_mib(const std::string& process) {
  const std::string status = read_text_file("/proc/" + process + "/status");
  return parse_number(trim(between(status, "VmRSS:", "kB"))).value_or(0) / 1024;
}

void memory() {
  const Workspace here;
  const TestBoard board("", {"--key-file", here.path("key")});
  for (int thousands = 1; thousands <= 100; ++thousands) {
    const Trials trials(board.server_place(), here.path("key"), test_nvrtc(), kZeroLayer);
    for (int i = 0; i < 1000; ++i) trials.run_good();
    if (thousands != 1 && thousands % 10 != 0) continue;
    fmt::print(
        "after {},000 trials of {} tasks: server {:.2f} MiB, worker with the tasks' buffers {:.2f} MiB\n",
        thousands, thousands, resident_mib(std::to_string(board.server_pid())),
        resident_mib(read_text_file(board.folder().path("worker"))));
  }
}

struct RealGpu {
  RealGpu() {
    const std::string visible = environment("CUDA_VISIBLE_DEVICES");
    here.set("CUDA_VISIBLE_DEVICES", visible.empty() ? "0" : visible);
    server = std::make_unique<RunningServer>(here, Command{"--key-file", "key"});
  }

  Workspace here;
  std::unique_ptr<RunningServer> server;
};

void gpu_rate(const Command& flags) {
  const Command run = joined({"builtin:resnet18", "--dtype", "f16", "--trials", "20"}, flags);
  // Each side has its own cache, and each run a new server, which starts its worker as a local run does.
  std::array<Workspace, 2> caches;
  for (const char* cubins : {"compiled", "cached"}) {
    std::array<Rate, 2> rates;
    for (const std::size_t remote : {0, 1}) {
      RealGpu gpu;
      gpu.here.set("XDG_CACHE_HOME", caches.at(remote).path("cache"));
      const Command route = {"--remote", to_string(gpu.server->place), "--key-file", "key"};
      const Rate& rate = rates.at(remote) = tune(gpu.here, remote == 1 ? joined(run, route) : run);
      fmt::print("cubins {}, {}: {} trials in {:.2f} s, {:.1f} a second\n", cubins,
                 remote == 1 ? "TLS" : "local", rate.trials, rate.seconds, rate.per_second());
    }
    fmt::print("cubins {}: TLS has {:.0f}% of the local rate\n", cubins,
               100 * rates[1].per_second() / rates[0].per_second());
  }
}

void gpu_faults() {
  const RealGpu gpu;
  const Trials trials(gpu.server->place, gpu.here.path("key"), "", "conv2d:c=64,h=56,k=64,r=3,pad=1");
  const auto starting_with = [&](const std::string& statement) {
    Emitted bad = trials.good();
    bad.source.insert(bad.source.find('{', bad.source.rfind("__global__")) + 1, statement);
    return bad;
  };
  Emitted oversized = trials.good();
  oversized.plan.buffers.push_back(
      {.name = "huge", .role = BufferRole::Scratch, .shape = {std::int64_t{1} << 40}});
  constexpr Seconds kLimit{1};

  trials.run_good();
  for (const auto& [name, emitted] : {std::pair("illegal address", starting_with("*(volatile int*)16 = 1;")),
                                      {"endless kernel", starting_with("while (clock64() >= 0) {}")},
                                      {"oversized allocation", oversized},
                                      {"fast wrong kernel", starting_with("if (clock64() >= 0) return;")}}) {
    const VerifiedBinary binary = trials.build(emitted);
    Finding finding;
    const double until_verdict =
        seconds_of([&] { finding = std::get<Rejection>(trials.run(binary, kLimit)).findings.front(); });
    fmt::print("{}: {} after {:.2f} s, and the next good candidate {:.2f} s later\n  {}\n", name,
               to_string(finding.verdict), until_verdict, seconds_of([&] { trials.run_good(); }),
               finding.message);
  }
}

}  // namespace
}  // namespace kernfit::test

int main(int count, char** words) {
  using namespace kernfit::test;
  try {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    const std::string mode = count > 1 ? words[1] : "";
    const kernfit::Command flags =
        count > 2 ? kernfit::Command(words + 2, words + count) : kernfit::Command{"--strategy", "random"};
    if (mode == "scaling") {
      scaling(flags);
    } else if (mode == "memory") {
      memory();
    } else if (mode == "gpu-rate") {
      gpu_rate(flags);
    } else if (mode == "gpu-faults") {
      gpu_faults();
    } else {
      std::fputs(kUsage, stderr);
      return 2;
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 3;
  }
}
