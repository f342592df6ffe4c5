// Look-ups, merges and exports in logs of 100,000 and 1,000,000 made-up trials. docs/log.md has the results.

#include <fstream>
#include <random>
#include <thread>

#include "core/hash.h"
#include "core/text.h"
#include "tests/support/programs.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTrialsInAContext = 250;
constexpr int kTargets = 4;

Context context_of(int number) {
  const std::string workload = fmt::format(
      "conv2d:n=1,c={},h=56,w=56,k=64,r=3,s=3,stride=1,pad=1,dilation=1,groups=1,dtype=f16,layout=nhwc,"
      "epilogue=none",
      number / kTargets + 1);
  const std::string target = fmt::format("board{}", number % kTargets);
  return {workload, workload, target, target + ", sm_90, 132 SMs, 1980 MHz", "nvrtc 13.0"};
}

void fill(const std::string& path, int contexts) {
  TuningLog log(path, LogAccess::Write);
  std::mt19937 random(1);
  const StoredKernel kernel{std::string(500, 's'), {}, std::string(30000, 'c'), std::string(20000, 'b')};
  for (int number = 0; number < contexts; ++number) {
    std::vector<WholeRecord> records;
    for (int trial = 0; trial < kTrialsInAContext; ++trial) {
      Config config{{"family", "mma"}};
      for (const char* knob :
           {"warp_m", "warp_n", "warp_depth", "warps_m", "warps_n", "warps_k", "split_k", "stages"})
        config[knob] = std::int64_t{1} << random() % 6;
      const Measurement time{5 + static_cast<double>(random() % 100000) / 1000, 0.1, 5, 33, 1, "local"};
      records.push_back({{context_of(number), digest({std::to_string(trial), std::to_string(number)}), config,
                          time, trial == 0, 0, "2026-01-01T00:00:00.000Z", "2026-01-01T00:00:00.000Z"}});
    }
    records.front().kernel = kernel;
    log.merge(records);
  }
}

void look_up(const std::string& path, int contexts) {
  const TuningLog log(path, LogAccess::Read);
  std::mt19937 random(2);
  std::vector<double> times(10000);
  for (double& time : times) {
    const Context wanted = context_of(static_cast<int>(random() % static_cast<unsigned>(contexts)));
    const auto start = Clock::now();
    if (log.kernel_of(log.winners({wanted.workload, wanted.target}).at(0)).cubin.empty())
      throw std::logic_error("no cubin");
    time = 1e3 * Seconds(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  fmt::print("  a winner with its kernel: median {:.3f} ms, 99th percentile {:.3f} ms\n", times[5000],
             times[9900]);
}

void run(const Workspace& here, Command words) {
  const std::string name = joined(words, " ");
  words.insert(words.begin(), {built_program("kernfit"), "log"});
  const auto start = Clock::now();
  ChildProcess child(here.command(words), ChildProcess::Wiring::Output);
  double peak_kib = 0;
  while (!child.has_hung_up()) {
    std::string status;
    std::getline(std::ifstream(fmt::format("/proc/{}/status", child.pid())), status, '\0');
    peak_kib = std::max(peak_kib, parse_number(trim(between(status, "VmHWM:", "kB"))).value_or(0));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const std::string output = child.read_output({});
  if (child.wait() != 0) throw std::runtime_error(output);
  fmt::print("  {:<36}{:6.1f} s{:7.1f} MiB\n", name, Seconds(Clock::now() - start).count(), peak_kib / 1024);
}

void measure(int trials) {
  const Workspace here;
  const std::string log = here.path("kernfit.db");
  fill(log, trials / kTrialsInAContext);
  fmt::print("{} trials, {} MiB\n", trials, std::filesystem::file_size(log) >> 20);
  look_up(log, trials / kTrialsInAContext);
  run(here, {"merge", "kernfit.db", "--log", "merged.db"});
  run(here, {"export", "all.csv"});
  run(here, {"export", "all.jsonl"});
  run(here, {"import", "all.jsonl", "--log", "imported.db"});
  run(here, {"prune", "--keep", "10"});
}

}  // namespace
}  // namespace kernfit::test

int main() try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (const int trials : {100000, 1000000}) kernfit::test::measure(trials);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 3;
}
