// Bundles as the driver sees them. "Measured" here means on the test driver's simulated GPU.

#include <algorithm>

#include "core/target_catalog.h"
#include "core/text.h"
#include "measure/emulate/emulated_device.h"
#include "runtime/bundle.h"
#include "runtime/session.h"
#include "tests/support/expect.h"
#include "tests/support/onnx_text.h"
#include "tests/support/test_board.h"
#include "tuner/log/tuning_log.h"

namespace kernfit::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Region = Bundle::Region;

constexpr const char* kFork =
    "(float[8,8] x) => (float[] y) { a = Softmax(x) b = Softmax(a) c = Softmax<axis=0>(a) y = Add(b, c) }";
/// See kZeroLayer.
constexpr const char* kZeroModel =
    "(float[16,64,1,1] x, float[64,64,1,1] w) => (float[] y) { y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w) "
    "}";

class OnDriver : public testing::Test {
 protected:
  void SetUp() override {
    here.set("LD_LIBRARY_PATH", test_driver() + ":" + environment("LD_LIBRARY_PATH"));
    here.write("weights.data", std::string(std::size_t{64} * 64 * 4, '\0'));
  }

  Finished on_model(const std::string& graph, Command words) const {
    words.insert(words.end(), {save_model(here, graph, "weights.data"), "--json", "--nvrtc", test_nvrtc()});
    return here.run(words);
  }

  Bundle build(const std::string& graph, Command flags = {}) const {
    flags.insert(flags.begin(), {"build", "-o", "m.kfb", "--allow-untuned"});
    const Finished built = on_model(graph, flags);
    EXPECT_EQ(built.status, 0) << built.err;
    return read_bundle(here.path("m.kfb"));
  }

  Finished run(const Bundle& bundle) const {
    write_bundle(here.path("run.kfb"), bundle);
    return here.run({"run", "run.kfb", "--bench"});
  }

  /// What the driver has noted in one of its journals while the bundle ran.
  std::vector<std::string> noted(const Bundle& bundle, const std::string& journal) const {
    here.write(journal, "");
    const Finished ran = run(bundle);
    EXPECT_EQ(ran.status, 0) << ran.err;
    const std::string text = read_text_file(here.path(journal));
    const std::vector<std::string_view> lines = split(trim(text), '\n');
    return {lines.begin(), lines.end()};
  }

  Workspace here;
};

std::vector<bool> early_starts(const Bundle& bundle) {
  std::vector<bool> early;
  early.reserve(bundle.steps.size());
  for (const Bundle::Step& step : bundle.steps) early.push_back(step.launch.starts_early);
  return early;
}

TEST_F(OnDriver, AKernelOverlapsOneBeforeItAndWaitsInFullForTheOthers) {
  Bundle bundle = build(kFork);
  EXPECT_THAT(noted(bundle, "edges"), UnorderedElementsAre("0 1 early", "0 2 full", "2 3 early", "1 3 full"));

  const auto all_full = UnorderedElementsAre("0 1 full", "0 2 full", "2 3 full", "1 3 full");
  EXPECT_THAT(noted(build(kFork, {"--no-overlap"}), "edges"), all_full);
  here.write("test-gpu", "driver=12020\n");
  bundle.cuda = 12020;
  EXPECT_THAT(noted(bundle, "edges"), all_full);
}

TEST_F(OnDriver, AShortcutRunsBesideItsBlockWhereThatTakesNoMoreMemory) {
  const auto edges_with = [&](const std::string& ending) {
    return noted(build("(float[8,8] x) => (float[] y) { a = Softmax(x) b = Softmax(a) c = Softmax<axis=0>(x) "
                       "s = Add(b, c) " +
                       ending + " }"),
                 "edges");
  };
  EXPECT_THAT(edges_with("y = Neg(s)"), UnorderedElementsAre("0 1 early", "1 2 early", "2 3 early"));
  EXPECT_THAT(edges_with("t = Concat<axis=0>(s, s, s, s) u = Softmax(t) y = Softmax(u)"),
              UnorderedElementsAre("0 1 early", "1 3 early", "2 3 full", "3 4 early", "4 5 early"));
}

TEST_F(OnDriver, NoKernelStartsEarlyIfItCannotWaitOrItsWeightsAreStillBeingPacked) {
  here.write("test-gpu", "arch=86\n");
  EXPECT_THAT(early_starts(build(kFork)), Each(false));
  here.write("test-gpu", "arch=90\n");
  EXPECT_THAT(early_starts(build("(float[1,8,1,1] x, float[8,8,1,1] w) => (float[] y) { y = Conv(x, w) }")),
              Each(true));
  const Bundle packing =
      build("(float[1,8,1,1] x, float[8,8,1,1] given) => (float[] y) { y = Conv(x, given) }");
  ASSERT_GE(packing.steps.size(), 2U);
  for (const Bundle::Step& step : packing.steps)
    EXPECT_EQ(step.launch.starts_early, packing.layers[step.layer].workload.empty());
}

TEST_F(OnDriver, TheFirstFormatIsStillWrittenAndReadWithoutItsLaterKeys) {
  const Bundle bundle = build(kFork);
  EXPECT_EQ(read_file(here.path("m.kfb"), INT32_MAX).at(8), 1);
  Json manifest = parse_json(manifest_of(bundle));
  for (Json& step : manifest.at("steps").as_array()) ASSERT_EQ(step.as_object().erase("starts_early"), 1U);
  EXPECT_THAT(early_starts(bundle_from(json_text(manifest), bundle.data)),
              ElementsAre(false, false, false, false));
}

TEST_F(OnDriver, AKernelForSmallerSizesNeverTakesTheNodeOfAnotherClusterShape) {
  Bundle bundle =
      build("(float[n,8] x) => (float[] y) { a = Softmax(x) y = Softmax(a) }", {"--batch", "1..9"});
  Bundle::Step smaller = bundle.steps.back();
  smaller.limits = {{Extent::of_size(0), 4}};
  smaller.after.clear();
  bundle.modules.push_back(bundle.modules[std::exchange(smaller.module, bundle.modules.size())]);
  bundle.steps.back().variants = {smaller};
  const std::size_t with_one_instance = noted(bundle, "edges").size();
  here.write("test-gpu", "clusters=distinct\n");
  EXPECT_EQ(noted(bundle, "edges").size(), with_one_instance + 1);
  const Finished ran = here.run({"run", "run.kfb", "--bench", "--batch", "3"});
  EXPECT_EQ(ran.status, 0) << ran.err;
}

class TensorMaps : public OnDriver {
 protected:
  /// Its first step also takes a map of the model's input, and one of a place in the arena.
  Bundle with_maps() const {
    Bundle bundle = build(kFork);
    bundle.steps.front().arguments.push_back({Region::Input, 0, tiled});
    bundle.steps.front().arguments.push_back({Region::Arena, 256, im2col});
    return bundle;
  }

  TensorMap tiled{"rows", "input", 4, {8, 9}, {32}, {4, 2}, {1, 1}, 0};
  TensorMap im2col{"windows", "input",      2,   {64, 7, 6, 5}, {128, 896, 5376},
                   {32, 100}, {1, 2, 3, 1}, 128, {-1, -2},      {0, -3}};
};

TEST_F(TensorMaps, ReachTheDriverWholeInAFormatThatOlderRuntimesRefuse) {
  EXPECT_THAT(noted(with_maps(), "maps"),
              ElementsAre("im2col sizes=64,7,6,5 strides=128,896,5376 lower=-1,-2 upper=0,-3 channels=32 "
                          "pixels=100 steps=1,2,3,1 options=1,0,3,2,0",
                          "tiled sizes=8,9 strides=32 box=4,2 steps=1,1 options=2,0,0,2,0"));
  EXPECT_EQ(read_file(here.path("run.kfb"), INT32_MAX).at(8), 2);
}

TEST_F(TensorMaps, AMalformedOneIsNamedAndNeverReachesTheDriver) {
  im2col.upper_corner.pop_back();
  EXPECT_THAT(run(with_maps()).err, Mentions("'windows' has a bad 'upper_corner'"));
  EXPECT_FALSE(std::filesystem::exists(here.path("maps")));
}

/// A map is its buffer's address.
class EncodingDevice final : public EmulatedDevice {
 public:
  EncodingDevice() : EmulatedDevice(find_target("h100")) {}

  std::unique_ptr<Module> load(const Binary& /*binary*/) override {
    struct Empty final : Module {
      void* kernel(const std::string& /*name*/, std::int64_t /*dynamic_shared*/) override { return nullptr; }
    };
    return std::make_unique<Empty>();
  }
  void launch(const Call& /*call*/) override {}
  EncodedMap encode(const TensorMap& /*map*/, DeviceAddress address) override {
    ++encodings;
    return std::bit_cast<EncodedMap>(std::array<DeviceAddress, 16>{address});
  }
  DeviceAddress allocate(std::int64_t bytes) override {
    allocated += bytes;
    return EmulatedDevice::allocate(bytes);
  }

  int encodings = 0;
  std::int64_t allocated = 0;
};

TEST_F(OnDriver, ANewShapeAllocatesNothingAndANewContextNoWeights) {
  const Bundle bundle = build(kZeroModel, {"--batch", "1..16"});
  EXPECT_EQ(read_file(here.path("m.kfb"), INT32_MAX).at(8), 4);
  EncodingDevice device;
  Session session(bundle, device);
  EXPECT_GE(device.allocated, 64 * 64 * 4);
  void* const buffer = std::bit_cast<void*>(device.allocate(256));
  device.allocated = 0;
  for (const std::int64_t batch : {3, 16, 1}) {
    const Shape shape = {batch, 64, 1, 1};
    const std::int64_t* const sizes = shape.data();
    session.set_shapes(&sizes);
    session.run(&buffer, &buffer, nullptr);
    EXPECT_THAT(session.bundle().outputs[0].shape, ElementsAre(batch, 64, 2, 2));
  }
  EXPECT_EQ(device.allocated, 0);
  EXPECT_EQ(session.sibling()->bundle().inputs[0].shape[0], 16);
  EXPECT_LE(device.allocated, bundle.arena_bytes + bundle.state_bytes + 1);
}

TEST_F(TensorMaps, OneOfTheCallersBufferIsEncodedAgainOnlyWhenThatMoves) {
  EncodingDevice device;
  Session session(with_maps(), device);
  const auto& arguments = session.calls().front().arguments;
  const std::vector<std::byte>& held = arguments[arguments.size() - 2];
  void* const output = std::bit_cast<void*>(device.allocate(256));
  const std::array places = {device.allocate(256), device.allocate(256)};
  for (const auto& [place, encodings] : {std::pair{places[0], 2}, {places[0], 2}, {places[1], 3}}) {
    const void* const input = std::bit_cast<void*>(place);
    session.run(&input, &output, nullptr);
    EXPECT_EQ(device.encodings, encodings);
    ASSERT_EQ(held.size(), sizeof(EncodedMap));
    EXPECT_EQ(std::memcmp(held.data(), &place, sizeof place), 0);
  }
}

class Refining : public OnDriver {
 protected:
  void SetUp() override {
    OnDriver::SetUp();
    const Finished tuned = on_model(kZeroModel, {"tune", "--trials", "8", "--jobs", "1"});
    ASSERT_EQ(tuned.status, 0) << tuned.err;
  }

  [[nodiscard]] Json refine(const std::string& time) const {
    const Finished built = on_model(kZeroModel, {"build", "-o", "refined.kfb", "--refine", time});
    EXPECT_EQ(built.status, 0) << built.err;
    return built.json().at("refined");
  }

  [[nodiscard]] bool kept_the_winner() const {
    build(kZeroModel);
    return read_file(here.path("m.kfb"), INT32_MAX) == read_file(here.path("refined.kfb"), INT32_MAX);
  }
};

TEST_F(Refining, AWinnerThatIsAlsoBestInTheModelStays) {
  const Json refined = refine("10m");
  EXPECT_GE(number_at(refined, "tried"), 3);
  EXPECT_EQ(refined.at("tried"), refined.at("finalists"));
  EXPECT_THAT(refined.at("changes").as_array(), IsEmpty());
  EXPECT_TRUE(kept_the_winner());
}

TEST_F(Refining, TheFinalistThatIsBestInTheModelReplacesIt) {
  here.write("test-gpu", "in_model=-1\n");
  const Json refined = refine("10m");
  const std::string workload(refined.at("changes").at(0).at("workload").as_string());
  const Json records = here.run({"log", "list", "--workload", workload, "--json"}).json().at("records");
  const double best_us = std::ranges::min(
      mapped(records.as_array(), [](const Json& record) { return number_at(record, "time_us"); }));
  std::map<double, Json> finalists;
  for (const Json& record : records.as_array()) {
    const double time = number_at(record, "time_us");
    if (record.at("confirmed").as_bool() || time <= 1.1 * best_us + 1) finalists[time] = record.at("config");
  }
  EXPECT_EQ(refined.at("changes").at(0).at("config"), finalists.rbegin()->second);
  EXPECT_NEAR(number_at(refined, "before_us") - number_at(refined, "after_us"),
              finalists.rbegin()->first - finalists.begin()->first, 0.01);
  EXPECT_NEAR(number_at(here.run({"run", "refined.kfb", "--bench", "--json"}).json(), "latency_us"),
              number_at(refined, "after_us"), 0.01);

  EXPECT_EQ(refine("0.000001s").at("tried"), 0);
  EXPECT_TRUE(kept_the_winner());
}

TEST_F(Refining, ARunnerUpThatGivesWrongResultsIsNotKeptHoweverFast) {
  here.write("candidates", "");
  here.write("test-gpu", "faults=ok,wrong\n");
  const Finished built = on_model(kZeroModel, {"build", "-o", "refined.kfb", "--refine", "10m"});
  EXPECT_THAT(built.err, Mentions("keeps its winner", "failed its check"));
  EXPECT_THAT(built.json().at("refined").at("changes").as_array(), IsEmpty());
  EXPECT_TRUE(kept_the_winner());
}

TEST_F(Refining, NeedsTheGpuThatTheBundleIsFor) {
  const Finished refused = on_model(kZeroModel, {"build", "-o", "m.kfb", "--refine", "5s", "--target", "t4"});
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, Mentions("--refine needs the GPU"));
}

TEST_F(OnDriver, WhatAnOldServerCouldNotRunIsTriedAgain) {
  ASSERT_EQ(on_model(kZeroModel, {"tune", "--trials", "1"}).status, 0);
  Record refused = TuningLog(here.path("kernfit.db"), LogAccess::Read).winners({}).at(0);
  refused.outcome = reject(Verdict::Unsupported, "the board's server is too old");
  refused.confirmed = false;
  TuningLog(here.path("old.db"), LogAccess::Write).add(refused);
  ASSERT_EQ(on_model(kZeroModel, {"tune", "--trials", "1", "--log", "old.db"}).status, 0);
  EXPECT_EQ(TuningLog(here.path("old.db"), LogAccess::Read).winners({}).at(0).source_hash,
            refused.source_hash);
}

TEST_F(OnDriver, TuningCanBeKeptToSomeFamilies) {
  ASSERT_EQ(on_model(kZeroModel, {"tune", "--family", "simt", "--trials", "4"}).status, 0);
  const Json records = here.run({"log", "list", "--json"}).json().at("records");
  ASSERT_GE(records.as_array().size(), 4U);
  for (const Json& record : records.as_array()) EXPECT_EQ(record.at("config").at("family"), "simt");
  const Finished refused = on_model(kZeroModel, {"tune", "--family", "smit"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, Mentions("no task has 'smit'", "simt"));
}

}  // namespace
}  // namespace kernfit::test
