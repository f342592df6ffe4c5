// Whole models that a release tuned and built on an H100. README.md says how the files were made.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/npy.h"
#include "core/text.h"
#include "measure/device/cuda_device.h"
#include "runtime/bundle.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

const fs::path kFolder = KERNFIT_SOURCE_DIR "/tests/released";

/// Of an output's largest value. The release's own f16 layers are off by up to 0.16%.
constexpr double kTolerance = 0.004;

void expect_close(const HostTensor& actual, const HostTensor& expected) {
  ASSERT_EQ(actual.type_text(), expected.type_text());
  const std::vector<double> numbers = expected.numbers();
  const double largest = std::max(std::ranges::max(numbers), -std::ranges::min(numbers));
  const double tolerance = expected.dtype == DType::I64 ? 0 : kTolerance * largest;
  EXPECT_THAT(actual.numbers(), testing::Pointwise(testing::DoubleNear(tolerance), numbers));
}

class ReleasedModels : public testing::Test {
 protected:
  /// A copy, since opening a log may change it.
  std::string copy_of_log() const {
    fs::copy_file(kFolder / "log-1-models.db", here.path("released.db"), fs::copy_options::skip_existing);
    return "released.db";
  }

  /// Builds a model from the released log, and gives the bundle's path.
  std::string build(const std::string& model, std::int64_t tuned_layers, Command words = {}) const {
    std::string bundle = here.path(model + ".kfb");
    words.insert(words.begin(), {"build", kFolder / (model + ".onnx"), "--log", copy_of_log(), "--target",
                                 "h100", "-o", bundle, "--json"});
    const Finished built = here.run(words);
    if (built.status != 0) throw std::runtime_error(built.err);
    EXPECT_TRUE(built.json().at("untuned").as_array().empty()) << built.out;
    EXPECT_EQ(integer_at(built.json(), "tuned_layers"), tuned_layers);
    return bundle;
  }
  std::string build_cnn() const { return build("cnn", 8); }
  std::string build_transformer() const { return build("transformer", 12, {"--dtype", "f16"}); }

  /// Runs a bundle on the model's stored inputs, and compares every output with ONNX Runtime's.
  void expect_right_outputs(const std::string& bundle, const std::string& model, Command words) const {
    const fs::path tensors = kFolder / "tensors" / model;
    words.insert(words.begin(), {"run", bundle, "--output", model});
    for (const fs::directory_entry& input : fs::directory_iterator(tensors / "inputs"))
      words.insert(words.end(), {"--input", input.path().stem().string() + "=" + input.path().string()});
    const Finished ran = here.run(words);
    ASSERT_EQ(ran.status, 0) << ran.err;
    for (const fs::directory_entry& expected : fs::directory_iterator(tensors / "expected")) {
      SCOPED_TRACE(expected.path());
      expect_close(read_npy(here.path(model) / expected.path().filename()), read_npy(expected.path()));
    }
  }

  Workspace here;
};

TEST_F(ReleasedModels, TheLogBuildsTheCnn) { expect_right_outputs(build_cnn(), "cnn", {"--emulate"}); }

TEST_F(ReleasedModels, TheLogBuildsTheMaskedTransformer) {
  expect_right_outputs(build_transformer(), "transformer", {"--emulate"});
}

TEST_F(ReleasedModels, TheLogAndItsExportGiveTheSameLinesAsTheyDid) {
  const fs::path exported = kFolder / "log-1-models.jsonl";
  const std::string lines = read_text_file(exported);
  ASSERT_EQ(here.run({"log", "import", exported, "--log", "imported.db"}).status, 0);
  for (const std::string& log : {copy_of_log(), std::string("imported.db")}) {
    ASSERT_EQ(here.run({"log", "export", log + ".jsonl", "--log", log}).status, 0);
    // EXPECT_EQ would print a megabyte.
    EXPECT_TRUE(read_text_file(here.path(log + ".jsonl")) == lines) << "the export of " << log << " differs";
  }
}

TEST_F(ReleasedModels, TheBundleOfFormat1RunsInTheEmulator) {
  expect_right_outputs(kFolder / "bundle-1-families.kfb", "families-1", {"--emulate"});
}

TEST_F(ReleasedModels, TheBundleOfFormat2RunsInTheEmulator) {
  expect_right_outputs(kFolder / "bundle-2-families.kfb", "families-2", {"--emulate"});
}

/// A bundle does not name its families, so this tells them by the routines that a stored source instantiates.
std::string family_of(std::string_view source) {
  // The first match counts: Winograd's products are a SimtGemm, and a patch's routine is a WgmmaGemm.
  const std::vector<std::pair<std::string, std::string>> marks = {{"kf::WinogradInput<", "winograd"},
                                                                  {"kf::PatchTile<", "wgmma_patch"},
                                                                  {"kf::WgmmaGemm<", "wgmma"},
                                                                  {"kf::MmaGemm<", "mma"},
                                                                  {"kf::SimtGemm<", "simt"},
                                                                  {"kf::StemConv<", "stem"},
                                                                  {"kf::StemStrip<", "strip"},
                                                                  {"kf::DepthwiseConv<", "depthwise"},
                                                                  {"kf::WgmmaAttention<", "wgmma"},
                                                                  {"kf::MmaAttention<", "mma"},
                                                                  {"kf::SimtAttention<", "simt"},
                                                                  {"kf::Pool<", "pool"},
                                                                  {"kf::Softmax<", "rows"},
                                                                  {"kf::LayerNorm<", "rows"},
                                                                  {"kf::NmsScan<", "scan"},
                                                                  {"kf::NmsMask<", "mask"},
                                                                  {"kf::Map<", "map"}};
  for (const auto& [mark, family] : marks) {
    if (!contains(source, mark)) continue;
    const bool has_cluster_form = family == "mma" || family == "simt";
    return has_cluster_form && contains(source, "__cluster_dims__(") ? family + "_cluster" : family;
  }
  return "unknown";
}

using FamiliesByOperator = std::map<std::string, std::set<std::string>>;

FamiliesByOperator families_in(const Bundle& bundle) {
  FamiliesByOperator families;
  for (const Bundle::Step& step : bundle.steps) {
    const std::string& workload = bundle.layers[step.layer].workload;
    families[workload.empty() ? "generated" : workload.substr(0, workload.find(':'))].insert(
        family_of(bundle.bytes_of(bundle.modules[step.module].source)));
  }
  return families;
}

TEST_F(ReleasedModels, TheBundlesHoldEveryFamilyOfTheRelease) {
  const Bundle first = read_bundle(kFolder / "bundle-1-families.kfb");
  EXPECT_EQ(first.version(), 1U);
  EXPECT_EQ(families_in(first),
            (FamiliesByOperator{
                {"conv2d",
                 {"mma", "mma_cluster", "simt", "simt_cluster", "stem", "strip", "depthwise", "winograd"}},
                {"conv_transpose", {"mma", "simt"}},
                {"matmul", {"mma", "mma_cluster", "simt", "simt_cluster"}},
                {"attention", {"mma", "simt"}},
                {"pool2d", {"pool"}},
                {"softmax", {"rows"}},
                {"layer_norm", {"rows"}},
                {"nms", {"scan", "mask"}},
                {"generated", {"map"}}}));
  const Bundle second = read_bundle(kFolder / "bundle-2-families.kfb");
  EXPECT_EQ(second.version(), 2U);
  EXPECT_EQ(families_in(second), (FamiliesByOperator{{"conv2d", {"wgmma", "wgmma_patch"}},
                                                     {"matmul", {"wgmma"}},
                                                     {"attention", {"wgmma"}},
                                                     {"generated", {"map"}}}));
}

/// Skips where there is no GPU, unless KERNFIT_REQUIRE_GPU is set, and on one that cannot load the cubins.
class ReleasedModelsGpu : public ReleasedModels {
 protected:
  void SetUp() override {
    try {
      gpu_ = open_cuda_device(0)->report();
    } catch (const EnvironmentError& error) {
      ASSERT_EQ(environment("KERNFIT_REQUIRE_GPU"), "") << error.what();
      GTEST_SKIP() << "this test needs a GPU";
    }
    if (gpu_.properties.at("arch") != 90 || gpu_.driver_version < 13000)
      GTEST_SKIP() << "the released cubins need sm_90 and a driver for CUDA 13";
    const std::string visible = environment("CUDA_VISIBLE_DEVICES");
    here.set("CUDA_VISIBLE_DEVICES", visible.empty() ? "0" : visible);
  }

  /// A bundle refuses every model of GPU but the one that it was measured on. Its cubins run on any sm_90, so
  /// another model gets a copy that names none.
  std::string for_this_gpu(const std::string& path) const {
    Bundle bundle = read_bundle(path);
    if (bundle.device == gpu_.name && bundle.sm_count == gpu_.properties.at("sm_count")) return path;
    bundle.device.clear();
    bundle.sm_count = 0;
    write_bundle(here.path("any-gpu.kfb"), bundle);
    return here.path("any-gpu.kfb");
  }

 private:
  DeviceReport gpu_;
};

TEST_F(ReleasedModelsGpu, TheBundlesOfBothFormatsRun) {
  expect_right_outputs(for_this_gpu(kFolder / "bundle-1-families.kfb"), "families-1", {});
  expect_right_outputs(for_this_gpu(kFolder / "bundle-2-families.kfb"), "families-2", {});
}

TEST_F(ReleasedModelsGpu, TheLogBuildsBothModels) {
  expect_right_outputs(for_this_gpu(build_cnn()), "cnn", {});
  expect_right_outputs(for_this_gpu(build_transformer()), "transformer", {});
}

}  // namespace
}  // namespace kernfit::test
