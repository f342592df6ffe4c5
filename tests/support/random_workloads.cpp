#include "tests/support/random_workloads.h"

#include <fmt/format.h>

#include <utility>

#include "core/arithmetic.h"
#include "kernels/ops/chain/scale.h"

namespace kernfit::test {
namespace {

class Draw {
 public:
  Draw(bool large, bool scaled, Dice& dice) : large_(large), scaled_(scaled), dice_(dice) {}

  [[nodiscard]] const std::string& text() const { return text_; }

  void convolution(const std::string& family) {
    int groups = dice_.one_of<int>({1, 1, 1, 2, 3});
    int inputs = channels();
    int outputs = channels();
    if (family == "winograd") return three_by_three(inputs, outputs);
    if (family == "depthwise" || family == "half2_direct") {
      groups = std::exchange(inputs, dice_.one_of<int>({1, 1, 1, 2, 3, 4, 8}));
      outputs = dice_.one_of<int>({1, 1, 1, 2, 3, 8});
    } else if (family.ends_with("stem") || family == "strip") {
      groups = 1;
      inputs = dice_.between(1, 8);
    } else if (family == "patch" || family == "volta_patch") {
      groups = 1;
      inputs = vectors_of_channels();
    } else if (family.starts_with("wgmma")) {
      groups = 1;
      inputs = 8 * dice_.one_of<int>({1, 3, 8, 9, 16, 24});
      outputs = 8 * dice_.one_of<int>({1, 5, 8, 16, 17, 32, 48});
    }
    text_ += fmt::format("c={},k={},groups={},", groups * inputs, groups * outputs, groups);
    window();
    sum_math();
    pitches(groups * inputs, groups * outputs);
  }

  /// A layer that the next one's routine computes as it loads its input.
  void producer_chain(const std::string& family) {
    const int inputs = family.ends_with("stem") ? dice_.between(1, 4)
                       : family == "patch"      ? vectors_of_channels()
                                                : channels();
    auto dtype = dice_.one_of<std::string>({"f16", "f16", "bf16", "f32"});
    const bool is_depthwise = family == "rows" || (!family.ends_with("stem") && family != "patch" &&
                                                   (scaled_ || dice_.between(0, 1) == 0));
    text_ += fmt::format("{}:c={},", is_depthwise ? "conv2d" : "scale", inputs);
    is_depthwise ? first_types(dtype) : add("dtype", dtype);
    plain_epilogue();
    if (is_depthwise) {
      text_ += fmt::format("k={0},groups={0},", inputs);
      window();
    } else {
      image();
      choice("weights", {"channel", "image"});
      choice("input", {dtype, dtype, "f32", "u8"});
      choice("layout", {"nhwc", "nchw"});
      choice("upsample", {"1", "1", "2", "3"});
    }
    pitches(inputs, 0);
    const std::vector<std::int64_t> shape = output_so_far();
    if (family == "rows") {
      text_ +=
          fmt::format("then=layer_norm:m={},n={},dtype={}", shape[0] * shape[1] * shape[2], inputs, dtype);
      return;
    }
    then_convolution(shape, dtype, channels());
    if (!is_depthwise) choice("r", {"1", "3,pad=1", "3,stride=2,pad=1", "4,stride=2", "2,dilation=2"});
  }

  void gemm_chain() {
    auto dtype = dice_.one_of<std::string>({"f16", "bf16"});
    const int inputs = channels();
    const int hidden = channels();
    if (dice_.between(0, 2) == 0) {
      const int rows = dice_.between(1, large_ ? 900 : 70);
      text_ += fmt::format("matmul:m={},k={},n={},", rows, inputs, hidden);
      first_types(dtype);
      plain_epilogue();
      text_ += fmt::format("then=matmul:m={},k={},n={},dtype={},", rows, hidden, channels(), dtype);
      choice("trans_b", {"0", "1"});
      return epilogue();
    }
    text_ += fmt::format("conv2d:c={},k={},", inputs, hidden);
    first_types(dtype);
    window();
    plain_epilogue();
    pitches(inputs, 0);
    then_convolution(output_so_far(), dtype, channels());
  }

  void concat_chain(const std::string& family) {
    const bool uses_tma = family == "wgmma";
    const auto dtype = scaled_ ? dice_.one_of<std::string>({"int8", "uint8", "fp8"})
                               : dice_.one_of<std::string>({"f16", "f16", "bf16", "f32"});
    const std::array c = {uses_tma ? 64 * dice_.between(1, 3) : channels(),
                          uses_tma ? vectors_of_channels() : channels()};
    const int factor = dice_.between(1, 3);
    const bool upsamples = !uses_tma && dice_.between(0, 1) == 0;
    const int height = dice_.between(1, large_ ? 30 : 7);
    const int width = dice_.between(1, 9);
    // One part's sides are the output's, and the other is resampled to them.
    const auto both = [first = dice_.between(0, 1) == 0](int plain, int resampled) {
      return fmt::format("{}x{}", first ? plain : resampled, first ? resampled : plain);
    };
    const auto sides = [&](int side) {
      return upsamples ? both(side * factor, side) : both(side, side * factor - dice_.between(0, factor - 1));
    };
    const int images = dice_.between(1, 3);
    text_ += fmt::format("concat:n={},c={}x{},dtype={},", images, c[0], c[1], dtype);
    add("h", sides(height));
    add("w", sides(width));
    add(upsamples ? "upsample" : "stride", both(1, factor));
    pitches(c[0], 0);
    if (dice_.between(0, 2) == 0) add("second_pitch", 8 * (c[1] / 8 + 2));
    const std::int64_t scale = upsamples ? factor : 1;
    then_convolution({images, height * scale, width * scale, c[0] + c[1]}, dtype, channels());
  }

  void window_chain(bool has_stem) {
    auto dtype = dice_.one_of<std::string>({"f16", "f16", "bf16", "f32", "tf32"});
    const int inputs = has_stem ? dice_.between(1, 7) : vectors_of_channels();
    const int hidden = channels();
    const bool has_scale = has_stem && dice_.between(0, 2) > 0;
    const auto size =
        fmt::format("n={},h={},w={},c={},", dice_.between(1, 3), dice_.between(1, large_ ? 80 : 20),
                    dice_.between(1, large_ ? 80 : 20), inputs);
    text_ += "conv2d:" + size;
    add("k", hidden);
    const std::string scale =
        fmt::format("scale:{}dtype={},input=f32,layout=nchw,epilogue=bias,then=", size, dtype);
    first_types(dtype, has_stem);
    if (has_stem || dice_.between(0, 1) == 0) filter(dice_.between(1, 5));
    plain_epilogue();
    pitches(has_scale ? 0 : inputs, 0);
    const std::vector<std::int64_t> shape = output_so_far();
    if (has_scale) text_.insert(0, scale);
    const bool is_pool = has_stem || dice_.between(0, 2) == 0;
    text_ += fmt::format("then={}:n={},h={},w={},c={},dtype={},", is_pool ? "pool2d" : "conv2d", shape[0],
                         shape[1], shape[2], hidden, dtype);
    filter(dice_.between(1, 5));
    if (is_pool) {
      choice("mode", {"max", "avg"});
      choice("count_pad", {"0", "1"});
    } else {
      text_ += fmt::format("k={0},groups={0},", hidden);
      if (scaled_) choice("output", {"int8", "uint8", "f16"});
      epilogue();
    }
    pitches(0, hidden);
  }

  void store_chain(const std::string& family) {
    const auto dtype = dice_.one_of<std::string>({"f16", "bf16", "f32"});
    const int outputs = channels();
    if (family == "rows") {
      text_ += fmt::format("layer_norm:m={},n={},dtype={},", dice_.between(1, 40), outputs, dtype);
    } else {
      text_ += fmt::format("conv2d:c={},k={},dtype={},", channels(), outputs, dtype);
      window();
      plain_epilogue();
    }
    const std::vector<std::int64_t> shape = output_so_far();
    text_ += fmt::format("then=store:n={},pixels={},c={},dtype={},", shape[0],
                         product(shape) / shape[0] / outputs, outputs, dtype);
    choice("output", {"f32", "f32", dtype});
    choice("layout", {"nhwc", "nchw"});
  }

  void normalized_matmul() {
    size("m", 300);
    for (const char* key : {"n", "k"}) add(key, channels());
    choice("row_norm", {"1e-5", "1e-12", "0.1"});
    choice("dtype", {"f16", "bf16"});
    epilogue();
  }

  void windowed_attention() {
    const std::array window = {dice_.between(1, 7), dice_.between(1, 7)};
    const std::array count = {dice_.between(1, 3), dice_.between(1, 3)};
    text_ +=
        fmt::format("b={},s={},image={}x{},window={}x{},shift={}x{},",
                    dice_.between(1, 2) * count[0] * count[1], window[0] * window[1], window[0] * count[0],
                    window[1] * count[1], window[0], window[1], dice_.between(0, 4), dice_.between(0, 4));
    add("h", dice_.between(1, 3));
    choice("layout", {"bs3hd", "bs3hd", "bshd", "bhsd", "sb3hd"});
    choice("mask", {"none", "bias", "padding"});
    choice("d", {"8", "20", "32"});
    dtype();
  }

  void squeeze_chain() {
    const auto dtype = dice_.one_of<std::string>({"f16", "bf16", "f32"});
    const int inputs = channels() * dice_.one_of<int>({1, 1, 3});
    const int hidden = dice_.one_of<int>({1, 4, 6, 10, 28, 48});
    const int images = dice_.between(1, 3);
    text_ += fmt::format("pool2d:mode=avg,n={0},c={1},h={2},r={2},w={3},s={3},dtype={4},", images, inputs,
                         dice_.between(1, large_ ? 80 : 20), dice_.between(1, 20), dtype);
    pitches(inputs, 0);
    text_ += fmt::format("then=conv2d:n={},c={},h=1,k={},dtype={},", images, inputs, hidden, dtype);
    plain_epilogue();
    then_convolution({images, 1, 1, hidden}, dtype, dice_.one_of<int>({inputs, channels()}));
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
    const int both = channels();
    add("c", both);
    pitches(both, both);
    if (dice_.between(0, 3) == 0) {
      const int side = dice_.between(1, 20);
      text_ += fmt::format("h={0},r={0},", side);
    } else {
      window();
    }
    choice("mode", {"max", "avg"});
    for (const char* key : {"ceil", "count_pad"}) choice(key, {"0", "1"});
    scaled_ ? choice("dtype", {"int8", "uint8", "fp8"}) : dtype();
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
  int vectors_of_channels() { return dice_.one_of<int>({8, 16, 24, 32, 40, 64, 128}); }
  void dtype() { choice("dtype", {"f32", "f16", "f16", "bf16"}); }

  void sum_math() {
    if (scaled_) {
      choice("dtype", {"int8", "uint8", "int8,output=uint8", "uint8,output=int8", "uint8,output=f16",
                       "int8,output=f32", "fp8", "fp8,output=bf16", "f16,output=uint8", "f16,output=fp8"});
      if (dice_.between(0, 3) == 0) choice("residual", {"int8", "uint8", "f16"});
      return choice("epilogue",
                    {"none", "bias+relu", "bias+add+relu", "bias+add+relu", "bias+silu+add", "relu6"});
    }
    choice("dtype", {"f32", "f32", "tf32", "f16", "f16", "bf16", "f16,accumulate=f16"});
    epilogue();
  }

  void epilogue() {
    choice("epilogue", {"none", "bias", "bias+relu", "bias+add+relu", "bias+silu+add", "relu6+bias", "add",
                        "bias+hardswish", "bias+leaky_relu:0.1", "gelu", "bias+tanh", "sigmoid",
                        "hardsigmoid", "bias+gelu_tanh", "scale:0.3+add", "bias+mul"});
  }

  void three_by_three(int inputs, int outputs) {
    text_ += fmt::format("c={},k={},r=3,", inputs, outputs);
    add("n", dice_.between(1, 3));
    for (const char* key : {"h", "w"}) size(key, 20);
    choice("pad", {"0", "1", "1", "1", "2x0", "0x1x3x2"});
    choice("dtype", {"f32", "f16,accumulate=f16"});
    epilogue();
    pitches(inputs, outputs);
  }

  /// Of a chain's first layer. `dtype` becomes that of its output.
  void first_types(std::string& dtype, bool reads_reals = false) {
    add("dtype", !scaled_ || reads_reals ? dtype : dice_.one_of<std::string>({"int8", "uint8"}));
    if (scaled_) add("output", dtype = dice_.one_of<std::string>({"int8", "uint8"}));
  }

  void plain_epilogue() { choice("epilogue", {"none", "bias", "bias+relu", "bias+silu", "relu6"}); }

  /// One tensor in four is a slice. The epilogue must have been drawn.
  void pitches(int inputs, int outputs) {
    const bool has_residual =
        text_.ends_with("add,") || text_.ends_with("add+relu,") || text_.ends_with("mul,");
    for (const auto& [key, channels] : {std::pair{"input_pitch", inputs},
                                        {"residual_pitch", has_residual ? outputs : 0},
                                        {"output_pitch", outputs}}) {
      if (channels > 0 && dice_.between(0, 3) == 0) add(key, 8 * (channels / 8 + dice_.between(1, 4)));
    }
  }

  [[nodiscard]] std::vector<std::int64_t> output_so_far() const {
    const OperationPtr layer =
        text_.starts_with("scale:") ? parse_scale(text_.substr(6)) : parse_workload(text_);
    return layer->operands().back().shape;
  }

  void then_convolution(const std::vector<std::int64_t>& input, const std::string& dtype, int outputs) {
    text_ += fmt::format("then=conv2d:n={},h={},w={},c={},k={},dtype={},", input[0], input[1], input[2],
                         input[3], outputs, dtype);
    if (dtype == "f16" && dice_.between(0, 3) == 0) add("accumulate", "f16");
    if (scaled_) choice("output", {"int8", "uint8", dtype == "f16" ? "fp8" : "f16"});
    epilogue();
    pitches(0, outputs);
  }

  void image() {
    add("n", dice_.between(1, 3));
    for (const char* key : {"h", "w"}) size(key, 20);
  }

  void window() {
    image();
    if (const int shape = dice_.between(0, 5); shape > 0) filter(shape);
  }

  void filter(int shape) {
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
  bool scaled_;
  Dice& dice_;
  std::string text_;
};

}  // namespace

std::string random_workload(const std::string& kind, const std::string& family, bool large, Dice& dice) {
  const bool scaled = kind.starts_with("scaled_");
  const std::string op = kind.substr(scaled ? kind.find('_') + 1 : 0);
  Draw draw(large, scaled, dice);
  if (op == "conv2d") draw.convolution(family);
  if (op == "conv_transpose") draw.conv_transpose();
  if (op == "matmul") draw.matmul();
  if (op == "attention") draw.attention();
  if (op == "softmax" || op == "layer_norm") draw.rows(op == "softmax");
  if (op == "pool2d") draw.pool();
  if (op == "nms") draw.nms();
  if (op == "producer_chain") draw.producer_chain(family);
  if (op == "concat_chain") draw.concat_chain(family);
  if (op == "gemm_chain") draw.gemm_chain();
  if (op == "squeeze_chain") draw.squeeze_chain();
  if (op == "window_chain" || op == "stem_chain") draw.window_chain(op == "stem_chain");
  if (op == "store_chain") draw.store_chain(family);
  if (op == "normalized_matmul") draw.normalized_matmul();
  if (op == "windowed_attention") draw.windowed_attention();
  // The other kinds end with their operator's name.
  const bool is_plain = op == "conv_transpose" || op == "layer_norm";
  return (is_plain ? op : op.substr(op.find('_') + 1)) + ":" + draw.text();
}

}  // namespace kernfit::test
