#include "core/text.h"
#include "model/graph/tasks.h"

namespace kernfit {
namespace {

/// ResNet-18 for 224 by 224 images (He, Zhang, Ren and Sun, 2015), with batch norm folded.
class ResNet18 {
 public:
  Graph build() && {
    graph_.inputs = {{"input", kFloat, {{{1}, {3}, {224}, {224}}}}};
    std::string x = add("Relu", {conv("input", 3, 64, 7, 2)});
    x = add("MaxPool", {x}, {{"kernel_shape", {{3, 3}}}, {"strides", {{2, 2}}}, {"pads", {{1, 1, 1, 1}}}});
    std::int64_t channels = 64;
    for (const std::int64_t width : {64, 64, 128, 128, 256, 256, 512, 512}) {
      x = block(x, channels, width);
      channels = width;
    }
    x = add("Flatten", {add("GlobalAveragePool", {x})});
    graph_.outputs = {add("Gemm", {x, weights({channels, 1000}), weights({1000})})};
    return std::move(graph_);
  }

 private:
  std::string add(std::string op, std::vector<std::string> inputs,
                  decltype(Node::attributes) attributes = {}) {
    std::string name = fmt::format("node{}", graph_.nodes.size());
    graph_.nodes.push_back({std::move(op), name, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }

  std::string weights(Shape shape) {
    std::string name = fmt::format("weights{}", graph_.tensors.size());
    graph_.tensors[name] = {kFloat, std::move(shape), true};
    return name;
  }

  std::string conv(const std::string& x, std::int64_t from, std::int64_t to, std::int64_t kernel,
                   double stride) {
    const std::int64_t pad = kernel / 2;
    return add("Conv", {x, weights({to, from, kernel, kernel}), weights({to})},
               {{"strides", {{stride, stride}}}, {"pads", {std::vector(4, static_cast<double>(pad))}}});
  }

  std::string block(const std::string& x, std::int64_t from, std::int64_t to) {
    const std::string main = conv(add("Relu", {conv(x, from, to, 3, from == to ? 1 : 2)}), to, to, 3, 1);
    return add("Relu", {add("Add", {main, from == to ? x : conv(x, from, to, 1, 2)})});
  }

  Graph graph_;
};

}  // namespace

Graph builtin_model(std::string_view name) {
  if (name_key(name) == "resnet18") return ResNet18().build();
  throw input_error("there is no built-in model '{}'; {}", printable(name), suggest(name, {"resnet18"}));
}

}  // namespace kernfit
