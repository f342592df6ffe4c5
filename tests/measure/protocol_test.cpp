#include <sys/socket.h>
#include <unistd.h>

#include "core/target_catalog.h"
#include "kernels/verify/verify.h"
#include "measure/boards/throttle_detector.h"
#include "measure/device/trial_runner.h"
#include "measure/emulate/emulated_device.h"
#include "measure/rpc/supervisor.h"
#include "measure/rpc/worker_client.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

using namespace std::string_literals;

class Wire : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    near = Descriptor(ends[0]);
    far = Descriptor(ends[1]);
  }

  std::string error_after(const std::string& bytes) {
    EXPECT_EQ(write(far.number(), bytes.data(), bytes.size()), std::ssize(bytes));
    far = Descriptor();
    return error_of<ChannelError>([&] { receive_message(near.number(), {}); });
  }

  Descriptor near;
  Descriptor far;
};

TEST_F(Wire, AFrameHasTheDocumentedBytes) {
  send_message(far.number(), {JsonObject{}, "\0x"s}, {});
  std::string bytes(16, ' ');
  ASSERT_EQ(read(near.number(), bytes.data(), bytes.size()), 16);
  EXPECT_EQ(bytes, "KFIT\2\0\0\0\2\0\0\0{}\0x"s);
}

TEST_F(Wire, AForeignPeerIsRefused) {
  EXPECT_THAT(error_after("GET / HTTP/1.1\r\n"), Mentions("does not speak"));
}
TEST_F(Wire, ACutFrameIsNoticed) { EXPECT_THAT(error_after("KFIT\11\0\0\0\0\0\0\0{"s), Mentions("closed")); }
TEST_F(Wire, AnOversizedFrameIsRefused) {
  EXPECT_THAT(error_after("KFIT\2\0\0\0\xff\xff\xff\xff"s), Mentions("over the limit"));
}
TEST_F(Wire, AHeadMustBeAnObject) {
  EXPECT_THAT(error_after("KFIT\2\0\0\0\0\0\0\0[]"s), Mentions("no JSON object"));
}

TEST(FrameParser, ReadsTheSameFramesFromPiecesOfAnySize) {
  const std::string frames = encode_frame({JsonObject{{"a", 1}}, "KFIT"}) + encode_frame({JsonObject{}}) +
                             encode_frame({JsonObject{{"b", "x"}}, "\0y"s});
  for (std::size_t size = 1; size <= frames.size(); ++size) {
    FrameParser parser;
    std::string again;
    for (std::size_t at = 0; at < frames.size(); at += size) {
      std::string_view piece = std::string_view(frames).substr(at, size);
      while (const std::optional<Message> message = parser.feed(piece)) again += encode_frame(*message);
    }
    EXPECT_EQ(again, frames) << size;
    EXPECT_TRUE(parser.is_between_frames());
  }
}

/// Gives these times, one a replay, and the last of them ever after.
class ScriptedDevice final : public EmulatedDevice {
 public:
  explicit ScriptedDevice(std::vector<double> times) : EmulatedDevice({}), times_(std::move(times)) {}

  std::vector<double> time(std::span<const Call> /*calls*/, std::int64_t /*repeats*/,
                           std::int64_t replays) override {
    std::vector<double> given(static_cast<std::size_t>(replays));
    std::ranges::generate(given, [&] { return times_[std::min(next_++, times_.size() - 1)]; });
    return given;
  }

 private:
  std::vector<double> times_;
  std::size_t next_ = 0;
};

std::tuple<double, double, std::int64_t> timed_with(std::vector<double> times, double give_up_us = 0) {
  ScriptedDevice device(std::move(times));
  const Measurement result =
      time_calls(device, {}, {.replays = 5, .most_replays = 15, .give_up_us = give_up_us});
  return {result.time_us, result.spread_us, result.replays};
}

TEST(Timing, RepeatsUntilStableAndKeepsTheSpreadOfWhatNeverIs) {
  EXPECT_EQ(timed_with({10}), std::tuple(10, 0, 5));
  EXPECT_EQ(timed_with({10, 30, 20, 10}), std::tuple(10, 0, 10));
  EXPECT_EQ(timed_with({10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}), std::tuple(8, 8, 15));
}

TEST(Timing, GivesUpOnASlowCandidateAndBoundsItsEffortOnALongOne) {
  EXPECT_EQ(timed_with({400}, 300), std::tuple(400, 0, 1));
  EXPECT_EQ(timed_with({200}, 300), std::tuple(200, 0, 5));
  EXPECT_EQ(timed_with({5e5, 4e5, 5e5, 6e5}), std::tuple(5e5, 2e5, 3));
}

TEST(ThrottleDetector, PausesAThrottledBoardOnlyWhileThatHelps) {
  ThrottleDetector detector;
  EXPECT_FALSE(detector.observe(110));
  EXPECT_FALSE(detector.observe(100));
  EXPECT_FALSE(detector.observe(105));
  EXPECT_EQ(detector.scale(105, 101), 1);
  EXPECT_EQ(detector.scale(105, 80), 0.8);
  int pauses = 0;
  while (detector.observe(200) && detector.next_pause(Seconds(10))) ++pauses;
  EXPECT_EQ(pauses, 3);
  EXPECT_EQ(detector.scale(200, 100), 0.5);

  detector.observe(100);
  detector.spend(Seconds(2));
  EXPECT_FALSE(detector.next_pause(Seconds(10)));
  EXPECT_TRUE(detector.next_pause(Seconds(100)));
}

TEST(Worker, RefusesAnotherProtocolAndGoesOn) {
  const ChildProcess worker({built_program("kernfit_test_worker")});
  const auto ask = [&](JsonObject head) { return worker.ask({std::move(head)}, {}); };
  EXPECT_THAT(error_of<EnvironmentError>([&] { ask({{"type", "hello"}, {"protocol", 99}}); }),
              Mentions("protocol 99"));
  EXPECT_THAT(error_of<EnvironmentError>([&] { ask({{"type", "task"}}); }), Mentions("out of order"));
  EXPECT_EQ(
      device_report_from_json(ask({{"type", "hello"}, {"protocol", kProtocolVersion}}).head.at("device"))
          .name,
      "Simulated H100");
}

/// A worker of the release that listed no features. It takes no trial.
class FirstWorker final : public Link {
 public:
  Batch exchange(const Batch& requests, const std::stop_token& stop) override {
    if (type_of(requests.front()) != "hello") throw BoardLost("the trial was sent");
    Batch replies = worker_.exchange(requests, stop);
    EXPECT_THAT(features_of(replies.front()), testing::ElementsAre("maps", "mix"));
    replies.front().head.as_object().erase("features");
    return replies;
  }

 private:
  Supervisor worker_{{built_program("kernfit_test_worker")}};
};

TEST(Worker, IsSentNoPlanWithAFeatureThatItLacks) {
  WorkerClient client(
      Route{"old", [](const std::stop_token& /*stop*/) { return std::make_unique<FirstWorker>(); }});
  client.connect();
  const auto run = [&](const Plan& plan) {
    EXPECT_FALSE(lack_of_features(plan, known_features()));
    const auto candidate = std::get<VerifiedBinary>(verify_binary(plan, {}, find_target("h100")));
    return client.run({"task", candidate}, candidate, {}, Seconds(1));
  };
  const Plan transformed{{packed_buffer("packed", DType::F32, {"weight", {1}, {{}}, {2.0}})}};
  for (const auto& [plan, feature] :
       {std::pair{Plan{.maps = {{"rows"}}}, "'maps'"}, {transformed, "'mix'"}}) {
    const Finding finding = std::get<Rejection>(run(plan)).findings.at(0);
    EXPECT_EQ(finding.verdict, Verdict::Unsupported);
    EXPECT_THAT(finding.message + finding.fix, Mentions(feature, "update kernfit-server"));
  }
  EXPECT_EQ(error_of<BoardLost>([&] { run({}); }), "the trial was sent");
}

}  // namespace
}  // namespace kernfit::test
