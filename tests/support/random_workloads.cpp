#include "tests/support/random_workloads.h"

#include <fmt/format.h>

#include <utility>

namespace kernfit::test {
namespace {

class Draw {
 public:
  Draw(bool large, Dice& dice) : large_(large), dice_(dice) {}

  [[nodiscard]] const std::string& text() const { return text_; }

  void convolution(const std::string& family) {
    int groups = dice_.one_of<int>({1, 1, 1, 2, 3});
    int inputs = channels();
    int outputs = channels();
    if (family == "winograd") return three_by_three(inputs, outputs);
    if (family == "depthwise") {
      groups = std::exchange(inputs, dice_.one_of<int>({1, 1, 1, 2, 3, 4, 8}));
      outputs = dice_.one_of<int>({1, 1, 1, 2, 3, 8});
    } else if (family == "stem" || family == "strip") {
      groups = 1;
      inputs = dice_.between(1, 8);
    } else if (family.starts_with("wgmma")) {
      groups = 1;
      inputs = 8 * dice_.one_of<int>({1, 3, 8, 9, 16, 24});
      outputs = 8 * dice_.one_of<int>({1, 5, 8, 16, 17, 32, 48});
    }
    text_ += fmt::format("c={},k={},groups={},", groups * inputs, groups * outputs, groups);
    window();
    sum_math();
  }

  void conv_transpose() {
    convolution("");
    choice("output_pad", {"0", "0", "1", "1x0", "2"});
  }

  void matmul() {
    choice("b", {"1", "1", "2", "5"});
    size("m", dice_.between(0, 3) == 0 ? 1 : 70);
    for (const char* key : {"n", "k"}) add(key, channels());
    for (const char* key : {"trans_a", "trans_b"}) choice(key, {"0", "1"});
    choice("weights", {"packed", "dynamic"});
    sum_math();
  }

  void attention() {
    const int images = dice_.between(1, 4);
    const int key_heads = dice_.between(1, 3);
    add("b", images);
    size("s", 150);
    const auto layout =
        dice_.one_of<std::string>({"bhsd", "bshd", "sbhd", "bs3hd", "sb3hd", "3bhsd", "bsh3d"});
    add("layout", layout);
    const int heads = key_heads * (layout.size() == 4 ? dice_.between(1, 2) : 1);
    add("h", heads);
    add("kv_heads", key_heads);
    const auto mask = dice_.one_of<std::string>({"none", "causal", "padding", "bias", "causal+padding"});
    add("mask", mask);
    if (mask == "bias")
      add("bias", fmt::format("{}x{}", dice_.one_of<int>({1, images, images % 2 == 0 ? 2 : 1}),
                              dice_.one_of<int>({1, heads})));
    if (layout.size() == 4 && mask != "causal+padding") size("kv", 150);
    add("d", dice_.one_of<int>({1, 6, 8, 16, 20, 32, 33, 64, 64, 80, 128}));
    if (dice_.between(0, 2) == 0) choice("scale", {"1", "-0.5", "0.01"});
    dtype();
  }

  void rows(bool softmax) {
    size("m", 9);
    add("n", dice_.between(1, 24) * dice_.one_of<int>({1, 1, 2, 8, 32, 67}));
    if (softmax) choice("inner", {"1", "1", "2", "7"});
    dtype();
  }

  void pool() {
    add("c", channels());
    if (dice_.between(0, 3) == 0) {
      const int side = dice_.between(1, 20);
      text_ += fmt::format("h={0},r={0},", side);
    } else {
      window();
    }
    choice("mode", {"max", "avg"});
    for (const char* key : {"ceil", "count_pad"}) choice(key, {"0", "1"});
    dtype();
  }

  void nms() {
    add("batch", dice_.between(1, 2));
    add("classes", dice_.between(1, 3));
    size("boxes", dice_.one_of<int>({40, 300, 1300}));
    choice("max", {"none", "none", "1", "37", "200"});
    choice("iou", {"0", "0.3", "0.45", "0.5", "0.8", "1"});
    choice("score", {"none", "none", "0.01", "0.25"});
    choice("format", {"corners", "center"});
    choice("data", {"clustered", "clustered", "sparse"});
    dtype();
  }

 private:
  template <class Value>
  void add(const char* key, const Value& value) {
    text_ += fmt::format("{}={},", key, value);
  }
  void choice(const char* key, const std::vector<std::string>& values) { add(key, dice_.one_of(values)); }
  void size(const char* key, int most) { add(key, dice_.between(1, large_ && most > 1 ? 4 * most : most)); }
  int channels() {
    return dice_.one_of<int>({1, 2, 3, 6, 8, 12, 16, 20, 24, 32, 37, 48, 64, 72, 128, 130, 256});
  }
  void dtype() { choice("dtype", {"f32", "f16", "f16", "bf16"}); }

  void sum_math() {
    choice("dtype", {"f32", "f32", "tf32", "f16", "f16", "bf16", "f16,accumulate=f16"});
    epilogue();
  }

  void epilogue() {
    choice("epilogue", {"none", "bias", "bias+relu", "bias+add+relu", "bias+silu+add", "relu6+bias", "add",
                        "bias+hardswish", "bias+leaky_relu:0.1", "gelu", "bias+tanh", "sigmoid",
                        "hardsigmoid", "bias+gelu_tanh", "scale:0.3+add"});
  }

  void three_by_three(int inputs, int outputs) {
    text_ += fmt::format("c={},k={},r=3,", inputs, outputs);
    add("n", dice_.between(1, 3));
    for (const char* key : {"h", "w"}) size(key, 20);
    choice("pad", {"0", "1", "1", "1", "2x0", "0x1x3x2"});
    epilogue();
  }

  void window() {
    add("n", dice_.between(1, 3));
    for (const char* key : {"h", "w"}) size(key, 20);
    const int shape = dice_.between(0, 5);
    if (shape == 0) return;
    for (const char* key : {"r", "s"}) add(key, dice_.one_of<int>({1, 2, 3, 3, 4, 5, 7}));
    const auto several = [&](const char* key, std::size_t count, const std::vector<int>& values) {
      std::vector<int> drawn(count);
      for (int& value : drawn) value = dice_.one_of(values);
      add(key, fmt::format("{}", fmt::join(drawn, "x")));
    };
    several("stride", 2, {1, 1, 2, 2, 3});
    if (shape % 2 == 0) several("dilation", 2, {1, 1, 2, 2, 3});
    if (shape > 1) several("pad", 4, {0, 1, 2, 3});
  }

  bool large_;
  Dice& dice_;
  std::string text_;
};

}  // namespace

std::string random_workload(const std::string& op, const std::string& family, bool large, Dice& dice) {
  Draw draw(large, dice);
  if (op == "conv2d") draw.convolution(family);
  if (op == "conv_transpose") draw.conv_transpose();
  if (op == "matmul") draw.matmul();
  if (op == "attention") draw.attention();
  if (op == "softmax" || op == "layer_norm") draw.rows(op == "softmax");
  if (op == "pool2d") draw.pool();
  if (op == "nms") draw.nms();
  return op + ":" + draw.text();
}

}  // namespace kernfit::test
