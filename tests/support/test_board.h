#pragma once

#include "measure/net/remote_link.h"
#include "tests/support/programs.h"
#include "tests/support/relay.h"

namespace kernfit::test {

/// Every output of this layer sees only padding, so zeros, which the test driver's kernels write, are right.
inline const std::string kZeroLayer = "conv2d:n=16,c=64,h=1,w=1,k=64,r=1,pad=1,stride=2";

/// The NVRTCs of tests/driver: "13.0" gives stub cubins, and "10.2" only PTX.
std::string test_nvrtc(const std::string& release = "13.0");
/// The folder of the test driver, for LD_LIBRARY_PATH.
std::string test_driver();

/// A kernfit-server on a free port of loopback.
struct RunningServer {
  RunningServer(const Workspace& folder, Command flags);

  ChildProcess process;
  HostPort place;
};

/// A real kernfit-server on the test driver, behind a relay. See SimulatedGpu for the settings.
class TestBoard {
 public:
  explicit TestBoard(const std::string& settings = "", Command flags = {});

  /// Through the relay.
  [[nodiscard]] std::string address() const { return relay_.address(); }
  /// Past the relay, until the server is restarted.
  [[nodiscard]] HostPort server_place() const { return server_->place; }
  [[nodiscard]] pid_t server_pid() const { return server_->process.pid(); }
  Relay& relay() { return relay_; }
  [[nodiscard]] const Workspace& folder() const { return folder_; }

  /// One more KEY=VALUE, which a running worker sees with its next module.
  void set(const std::string& setting);
  /// What each load of a candidate so far has loaded.
  [[nodiscard]] std::vector<std::string> loads() const;

  void start();
  void kill_server();
  /// Starts the server again if it has died.
  void revive();
  /// False if there is none.
  [[nodiscard]] bool kill_worker() const;

 private:
  Workspace folder_;
  std::string settings_;
  Command flags_;
  std::unique_ptr<RunningServer> server_;
  Relay relay_;
};

/// `kernfit tune --verbose` in the background, with the test NVRTC.
class BackgroundTuner {
 public:
  BackgroundTuner(const Workspace& here, const Command& arguments);

  /// What it has printed so far, on either stream.
  [[nodiscard]] const std::string& output() const { return output_; }
  /// The words of each "trial" line.
  [[nodiscard]] std::vector<std::vector<std::string>> trials() const;

  /// Takes what it has printed, waiting a moment for more. False once it has ended.
  bool poll();
  /// False if it ended first.
  bool await_more_trials(std::size_t count = 1);
  /// Calls `meanwhile` now and then. Gives the exit status.
  int finish(const std::function<void()>& meanwhile = {});
  void signal(int number) const;

 private:
  ChildProcess process_;
  std::string output_;
  std::optional<int> status_;
};

}  // namespace kernfit::test
