// One rule of ONNX, or one way in which constants can get out of hand, to a test.

#include <cmath>

#include "kernels/ir/expr_code.h"
#include "model/graph/tasks.h"
#include "model/onnx/read_onnx.h"
#include "tests/support/expect.h"
#include "tests/support/onnx_text.h"
#include "tests/support/run_graph.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;

HostTensor vector_of(DType dtype, const std::vector<double>& values, Shape shape = {}) {
  HostTensor tensor{dtype, shape.empty() ? Shape{std::ssize(values)} : std::move(shape)};
  for (const double value : values) tensor.append(value);
  return tensor;
}

std::int64_t integer_at(const HostTensor& tensor, std::int64_t index) {
  return static_cast<std::int64_t>(expr::element_of(tensor, index)->number.integer);
}

std::int64_t constant_bytes(const lowering::Network& network) {
  std::int64_t bytes = 0;
  for (const lowering::Network::Storage& storage : network.storages) bytes += std::ssize(storage.data.bytes);
  return bytes;
}

class Constants : public testing::Test {
 protected:
  Graph graph(const std::string& text, int opset = 13) const {
    return read_onnx(save_model(here, text, "weights.data", opset));
  }
  HostTensor folded(const std::string& nodes) const {
    return folded_outputs(graph("() => (float[] y) {" + nodes + "}")).at(0);
  }
  HostTensor run(const std::string& text, const HostTensor& x) const {
    return emulated_outputs(graph(text), {x}).at(0);
  }

  /// x plus the end of a chain, each link of which is these nodes from c{0} to c{1}.
  Graph chain(int links, const std::string& link) const {
    here.write("weights.data", vector_of(DType::F32, std::vector(4097, 1.0)).bytes);
    std::string nodes = "c0 = Identity(w) half = Constant<value_float = 0.5>()";
    for (int i = 0; i < links; ++i) nodes += fmt::format(fmt::runtime(link), i, i + 1);
    return graph(
        fmt::format("(float[4097] x, float[4097] w) => (float[] y) {{ {} y = Add(x, c{}) }}", nodes, links));
  }

  Workspace here;
};

TEST_F(Constants, AnInt64KeepsAllItsBits) {
  const std::string big = "c = Constant<value_int = 6364136223846793005>()";
  EXPECT_EQ(integer_at(folded(big + "k = Constant<value_ints = [3]>() y = Mul(c, k)"), 0),
            645664597830827399);
  EXPECT_EQ(
      integer_at(run("(int64[1] x) => (int64[] y) {" + big + "y = Mul(x, c) }", vector_of(DType::I64, {3})),
                 0),
      645664597830827399);
}

TEST_F(Constants, AFoldedIntegerWraps) {
  const std::string bytes = "c = Constant<value_ints = [300, -1, 7]>() u = Cast<to = 2>(c)";
  EXPECT_THAT(folded(bytes + "y = Cast<to = 1>(u)").numbers(), ElementsAre(44, 255, 7));
  EXPECT_THAT(folded(bytes + "s = Add(u, u) y = Div(s, u)").numbers(), ElementsAre(2, 0, 2));
}

TEST_F(Constants, AFoldedF16RoundsAfterEachNode) {
  EXPECT_THAT(folded(R"(a = Constant<value_floats = [2048.0, 2050.0]>() b = Constant<value_float = 1.0>()
                        h = Cast<to = 10>(a) one = Cast<to = 10>(b) s = Add(h, one) y = Sub(s, h))")
                  .numbers(),
              ElementsAre(0, 2));
}

TEST_F(Constants, AScaleThatIsFoldedInF16LeavesItsWorkloadAsReleased) {
  TaskList list;
  list.add_model(graph(R"((float16[2,8,64] q, float16[2,64,8] k, float16[2,8,64] v) => (float16[] y) {
    d = Constant<value_ints = [64]>() h = Cast<to = 10>(d) r = Sqrt(h) i = Reciprocal(r) f = Sqrt(i)
    qs = Mul(q, f) ks = Mul(k, f) s = MatMul(qs, ks) p = Softmax(s) y = MatMul(p, v) })"),
                 {});
  EXPECT_THAT(list.tasks().at(0).operation->workload(), testing::EndsWith("scale=0.12499999"));
}

TEST_F(Constants, TheLengthOfARangeIsTakenInItsType) {
  const auto range = [&](const char* type, const char* start, const char* limit, const char* step) {
    return folded(fmt::format(
        "a = Constant<value_{0} = {1}>() b = Constant<value_{0} = {2}>() c = Constant<value_{0} = {3}>()"
        "y = Range(a, b, c)",
        type, start, limit, step));
  };
  EXPECT_EQ(range("float", "0.1", "1.1", "0.25").elements(), 4);
  EXPECT_THAT(range("int", "5", "-2", "-3").numbers(), ElementsAre(5, 2, -1));
  EXPECT_EQ(range("int", "5", "4", "3").elements(), 0);
  const HostTensor far = range("int", "9007199254740993", "9007199254740996", "2");
  ASSERT_EQ(far.elements(), 2);
  EXPECT_EQ(integer_at(far, 1), 9007199254740995);
}

TEST_F(Constants, APowerOfAnIntegerIsExact) {
  const HostTensor powers =
      run("(int64[4] x) => (int64[] y) { e = Constant<value_floats = [2.0, 3.0, 0.5, 0.5]>() y = Pow(x, e) }",
          vector_of(DType::I64, {4001, 200001, 4001.0 * 4001, 4001.0 * 4001 - 1}));
  EXPECT_THAT(powers.numbers(), ElementsAre(16008001, 8000120000600001, 4001, 4000));
}

TEST_F(Constants, AResizedIntegerIsRoundedAndSaturates) {
  EXPECT_THAT(
      run(R"((uint8[4] x) => (uint8[] y) { s = Constant<value_floats = [2.0]>() y = Resize<mode = "cubic">(x, , s) })",
          vector_of(DType::U8, {0, 0, 255, 255}))
          .numbers(),
      ElementsAre(0, 0, 0, 58, 197, 255, 255, 255));
}

TEST_F(Constants, GemmDoesNotReadWhatItScalesByZero) {
  for (const char* shape : {"2", "2,2"}) {
    const std::string text =
        fmt::format("(float[2,2] x, float[{}] c) => (float[] y) {{ y = Gemm<beta = 0.0>(x, x, c) }}", shape);
    const HostTensor nans = shape[1] == ',' ? vector_of(DType::F32, {NAN, NAN, NAN, NAN}, {2, 2})
                                            : vector_of(DType::F32, {NAN, NAN});
    EXPECT_THAT(
        emulated_outputs(graph(text), {vector_of(DType::F32, {1, 2, 3, 4}, {2, 2}), nans}).at(0).numbers(),
        ElementsAre(7, 10, 15, 22));
  }
}

TEST_F(Constants, AnOldOpsetIsRefusedOnlyWhereItsRuleDiffers) {
  const auto error = [&](const std::string& node, int opset) {
    return error_of(
        [&] { lowered(graph("(float[1,4,4,4] x, float[4] b) => (float[] y) { y = " + node + " }", opset)); });
  };
  for (const char* node : {"Add<broadcast = 1, axis = 1>(x, b)", "Less<broadcast = 1, axis = 2>(x, b)",
                           "PRelu(x, b)", "Dropout(x)", "BatchNormalization(x, b, b, b, b)"})
    EXPECT_THAT(error(node, 6), Mentions("in opset 6", "convert the model")) << node;
  EXPECT_THAT(error("Concat(x, x)", 3), Mentions("axis 1"));
  for (const char* node : {"Add<broadcast = 1, axis = 3>(x, b)", "Mul<broadcast = 1>(x, b)",
                           "Dropout<is_test = 1>(x)", "Relu(x)"})
    EXPECT_EQ(error(node, 6), "no error") << node;
  EXPECT_EQ(error("PRelu(x, b)", 7), "no error");
}

TEST_F(Constants, ALargeOneStaysAFormula) {
  const std::string mask = R"((float[1100,1100] x) => (float[] y) {
    z = Constant<value_int = 0>() n = Constant<value_int = 1100>() one = Constant<value_int = 1>()
    columns = Range(z, n, one) axis = Constant<value_ints = [1]>() rows = Unsqueeze(columns, axis)
    m = LessOrEqual(columns, rows) c = Cast<to = 1>(m) y = Add(x, c) })";
  const lowering::Network network = lowered(graph(mask));
  EXPECT_EQ(network.jobs.size(), 1U);
  EXPECT_LT(constant_bytes(network), 100'000);
  const HostTensor y =
      run(mask, vector_of(DType::F32, std::vector(std::size_t{1100} * 1100, 2.0), {1100, 1100}));
  for (std::int64_t i = 0; i < y.elements(); ++i) ASSERT_EQ(y.at(i), i % 1100 <= i / 1100 ? 3 : 2) << i;
}

TEST_F(Constants, AFillCostsNothingUpToTheLimitAndIsRefusedPastIt) {
  const auto filled = [&](int side) {
    return lowered(
        graph(fmt::format("(float[1] x) => (float[] y) {{ s = Constant<value_ints = [{0}, {0}]>() c = "
                          "ConstantOfShape(s) y = Add(x, c) }}",
                          side)));
  };
  EXPECT_EQ(constant_bytes(filled(40'000)), 0);
  EXPECT_THAT(error_of([&] { filled(100'000); }), Mentions("2^31"));
}

TEST_F(Constants, ALongChainNeedsNoStackAndKeepsOnlyItsEnd) {
  const lowering::Network network = lowered(chain(10'001, " c{1} = Neg(c{0})"));
  ASSERT_EQ(network.jobs.size(), 1U);
  EXPECT_EQ(network.storages[network.jobs[0].buffers.at("input1").storage].data.numbers(),
            std::vector(4097, -1.0));
  EXPECT_EQ(constant_bytes(network), 4 * 4097);
}

TEST_F(Constants, ANodeWithTwoReadersIsEvaluatedOnce) {
  const lowering::Network network = lowered(chain(200, " h{0} = Mul(c{0}, half) c{1} = Add(h{0}, h{0})"));
  ASSERT_EQ(network.jobs.size(), 1U);
  EXPECT_EQ(network.storages[network.jobs[0].buffers.at("input1").storage].data.numbers(),
            std::vector(4097, 1.0));
}

TEST_F(Constants, OneThatCannotBeFoldedRunsAsALayer) {
  const lowering::Network network =
      lowered(graph("(float[1] x) => (float[] y) { c = Constant<value = float[1,1,1,1] {2.0}>() m = Conv(c, "
                    "c) y = Add(x, m) }"));
  EXPECT_EQ(std::ranges::count_if(network.jobs, [](const auto& job) { return job.operation != nullptr; }), 1);
}

}  // namespace
}  // namespace kernfit::test
