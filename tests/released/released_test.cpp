// The files beside this one were written by releases, from kModel in f16. Their times are the simulated
// GPU's.

#include "core/npy.h"
#include "runtime/bundle.h"
#include "tests/support/expect.h"
#include "tests/support/onnx_text.h"

namespace kernfit::test {
namespace {

/// Its weights double the channels, and reverse their order.
constexpr const char* kModel =
    "(float[1,16,2,2] x, float[16,16,1,1] w) => (float[] y) { c = Conv(x, w) r = Relu(c) y = Neg(r) }";
constexpr int kChannels = 16;
constexpr int kPixels = 4;

class Released : public testing::Test {
 protected:
  /// A copy, since opening a log may change it.
  std::string file(const std::string& name) const {
    std::filesystem::copy_file(KERNFIT_SOURCE_DIR "/tests/released/" + name, here.path(name));
    return name;
  }

  void expect_right_output(const std::string& bundle) const {
    const auto input_at = [](int channel, int pixel) { return channel * kPixels + pixel - 32; };
    HostTensor input{DType::F32, {1, kChannels, 2, 2}};
    std::vector<double> expected;
    for (int i = 0; i < kChannels * kPixels; ++i) {
      input.append(input_at(i / kPixels, i % kPixels));
      expected.push_back(-std::max(0, 2 * input_at(kChannels - 1 - i / kPixels, i % kPixels)));
    }
    write_npy(here.path("x.npy"), input);
    const Finished ran = here.run({"run", bundle, "--emulate", "--input", "x.npy", "--output", "."});
    ASSERT_EQ(ran.status, 0) << ran.err;
    EXPECT_EQ(read_npy(here.path("0.npy")).numbers(), expected);
  }

  Workspace here;
};

TEST_F(Released, ABundleRunsAndItsKernelsDoNotOverlap) {
  expect_right_output(file("bundle-1.kfb"));
  for (const Bundle::Step& step : read_bundle(here.path("bundle-1.kfb")).steps)
    EXPECT_FALSE(step.launch.starts_early);
}

TEST_F(Released, ALogsWinnerGoesIntoANewBundleAndDoesNotStartEarlyThere) {
  HostTensor weights{DType::F32, {kChannels, kChannels}};
  for (int i = 0; i < kChannels * kChannels; ++i)
    weights.append(i / kChannels + i % kChannels == kChannels - 1 ? 2 : 0);
  here.write("weights.data", weights.bytes);
  const Finished built = here.run({"build", save_model(here, kModel, "weights.data"), "--dtype", "f16",
                                   "--log", file("log-1.db"), "--target", "h100", "-o", "m.kfb"});
  ASSERT_EQ(built.status, 0) << built.err;
  expect_right_output("m.kfb");
  const Bundle bundle = read_bundle(here.path("m.kfb"));
  for (const Bundle::Step& step : bundle.steps)
    EXPECT_EQ(step.launch.starts_early, bundle.layers[step.layer].workload.empty());
}

TEST_F(Released, ALogAndItsExportGiveTheSameLinesAsTheyDid) {
  const std::string lines = read_text_file(here.path(file("log-1.jsonl")));
  EXPECT_EQ(here.run({"log", "export", "--log", file("log-1.db")}).out, lines);
  ASSERT_EQ(here.run({"log", "import", "log-1.jsonl"}).status, 0);
  EXPECT_EQ(here.run({"log", "export"}).out, lines);
}

}  // namespace
}  // namespace kernfit::test
