// What the machine did wrong is not held against a candidate, and a GPU that is held does not stop the clock.

#include <sys/socket.h>
#include <sys/un.h>

#include "core/hash.h"
#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/test_board.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::test {
namespace {

Json verdicts_of(const Finished& run) { return run.json().at("tasks").at(0).at("verdicts"); }

class MachineFailures : public testing::Test {
 protected:
  /// One trial, whose logged outcome is then replaced by `finding`. Gives the verdicts of a second run.
  Json after(const Rejection& finding, const Command& flags) {
    Command words = {"tune", kZeroLayer, "--trials=1", "--json", "--log", std::to_string(++logs) + ".db"};
    EXPECT_EQ(here.run(words).status, 0);
    SQLite::Database log(here.path(words.back()), SQLite::OPEN_READWRITE);
    log.exec(
        fmt::format("DELETE FROM kernels; UPDATE trials SET verdict = '{}', findings = '{}', time_us = NULL, "
                    "confirmed = 0",
                    to_string(finding.verdict()), json_text(to_json(finding.findings))));
    words.insert(words.end(), flags.begin(), flags.end());
    const Finished run = here.run(words);
    EXPECT_EQ(run.status == 0, verdicts_of(run).as_object().contains("valid"));
    return verdicts_of(run);
  }

  Workspace here;
  int logs = 0;
  const Json valid = JsonObject{{"valid", 1}};
};

TEST_F(MachineFailures, ATimeoutIsTriedAgainOnceItsOwnLimitIsRaised) {
  use_test_driver(here);
  const Json timeout = JsonObject{{"timeout", 1}};
  const Rejection compile = reject(Verdict::Timeout, "the compiler did not finish within 60 s");
  EXPECT_EQ(after(compile, {"--trial-timeout=5m"}), timeout);
  EXPECT_EQ(after(compile, {"--compile-timeout=5m"}), valid);
  const Rejection hang = reject(Verdict::Timeout, "the GPU gave no answer within 10 s");
  EXPECT_EQ(after(hang, {"--compile-timeout=5m"}), timeout);
  EXPECT_EQ(after(hang, {"--trial-timeout=5m"}), valid);
}

TEST_F(MachineFailures, AFullDiskOrAKilledCompilerInAnOldLogIsTriedAgain) {
  use_test_driver(here);
  for (const char* message :
       {"when writing output to : No space left on device", "the compiler was killed by signal 9 (Killed)"})
    EXPECT_EQ(after(reject(Verdict::CompileError, message), {}), valid);
  EXPECT_EQ(after(reject(Verdict::CompileError, "expected a semicolon"), {}),
            Json(JsonObject{{"compile_error", 1}}));
}

TEST_F(MachineFailures, NvccWithoutRoomIsNoCompileError) {
  here.write("k.cu", "#include <vector>\n__global__ void k(float* x) { x[threadIdx.x] = 0; }\n");
  const ProgramResult run = run_program(
      here.command({"bash", "-c", "trap '' XFSZ; ulimit -f 64; $0 verify k.cu --block 32 --target t4",
                    built_program("kernfit")}),
      Patience::lasting(Seconds(120)));
  EXPECT_EQ(run.status, 3);
  EXPECT_THAT(run.output, Mentions("room", "TMPDIR"));
}

/// Holds the turn on the test driver's GPU 0 that has this `uuid` setting.
Descriptor hold_gpu(const std::string& uuid, bool listens) {
  std::string bytes = "0" + uuid;
  bytes.resize(16);
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format("kernfit-gpu-{:02x}", fmt::join(std::vector<unsigned char>(bytes.begin(), bytes.end()), ""))
      .copy(name.sun_path + 1, 100);
  Descriptor lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(bind(lock.number(), reinterpret_cast<const sockaddr*>(&name), sizeof name), 0);
  if (listens) listen(lock.number(), 8);
  return lock;
}

TEST_F(MachineFailures, TheTimeLimitHoldsWhileAnotherProcessKeepsTheGpu) {
  const std::string uuid = unique_token().substr(0, 8);
  use_test_driver(here, "uuid=" + uuid + "\n");
  const TestBoard board("uuid=" + uuid);
  for (const auto& [listens, place] : {std::pair<bool, std::string>(true, "--device=0"),
                                       {false, "--device=0"},
                                       {true, "--remote=" + board.address()}}) {
    const Descriptor held = hold_gpu(uuid, listens);
    const ProgramResult run =
        run_program(here.command({built_program("kernfit"), "tune", kZeroLayer, "--time=1s", place}),
                    Patience::lasting(Seconds(60)));
    EXPECT_EQ(run.status, 3);
    EXPECT_THAT(run.output, Mentions("the time is up", fmt::format("process {} (kernfit_tests)", getpid())));
  }
}

}  // namespace
}  // namespace kernfit::test
