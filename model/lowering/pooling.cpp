// The poolings that are no tuned layers: of three or more axes, on integers, or with indices.

#include <numeric>

#include "model/graph/window.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

struct Pooling {
  Value input;
  std::vector<WindowAxis> window;
  bool average = false;
  bool count_pad = false;
  /// What an index counts along each axis.
  Shape index_strides;

  /// Opens a loop for each axis of the window, and gives the place of a tap.
  Index open_taps(Code& code, Index place, std::string& inside, std::string& within_padding) const {
    for (std::size_t axis = 2; const WindowAxis& side : window) {
      place[axis] = code.index("{} * {} + {} * {} - {}", place[axis], side.stride,
                               code.open_loop(side.kernel), side.dilation, side.pad_before);
      inside += fmt::format(" && {0} >= 0 && {0} < {1}", place[axis], side.size);
      within_padding += fmt::format(" && {} < {}", place[axis], side.size + side.pad_after);
      ++axis;
    }
    return place;
  }

  std::string element(bool gives_index, Code& code, const Index& place) const {
    const std::string result = code.variable(working_type(input.dtype), "0");
    const std::string index = code.variable("long long", "-1");
    const std::string count = code.variable("int", "0");
    std::string inside = "true";
    std::string within_padding = "true";
    const Index tap = open_taps(code, place, inside, within_padding);
    code.statement("{} += {};", count, count_pad ? within_padding : inside);
    code.open(fmt::format("if ({})", inside));
    const std::string value = input.at(code, tap);
    if (average) {
      code.statement("{} += {};", result, value);
    } else {
      code.statement("if ({0} < 0 || {1} > {2}) {0} = {3}, {2} = {1};", index, value, result,
                     code.position_of(tap, index_strides));
    }
    for (std::size_t block = 0; block <= window.size(); ++block) code.close();
    if (gives_index) return code.let(DType::I64, "{}", index);
    return code.let(input.dtype, "{} / {}", result, average ? fmt::format("kf::max({}, 1)", count) : "1");
  }
};

}  // namespace

void lower_pool(Lowering& lowering) {
  const Node& node = lowering.node();
  const Value input = lowering.value(0);
  const Shape& shape = input.shape();
  expect(shape.size() >= 3, "its input has no spatial axis");
  const Shape kernel =
      node.op.starts_with("Global") ? Shape(shape.begin() + 2, shape.end()) : node.integers("kernel_shape");
  Pooling pooling{input, window_of(node, shape, kernel), node.op.ends_with("AveragePool"),
                  node.integer("count_include_pad", 0) != 0, Strided::dense(shape).strides};
  if (node.integer("storage_order", 0) != 0)
    std::exclusive_scan(shape.begin() + 2, shape.end(), pooling.index_strides.begin() + 2, std::int64_t{1},
                        std::multiplies());
  for (const bool gives_index : {false, true}) {
    const std::size_t output = gives_index ? 1 : 0;
    if (!lowering.has_output(output)) continue;
    const ElementCode element = std::bind_front(&Pooling::element, pooling, gives_index);
    lowering.give(lowering.network().compute(Value::computed(gives_index ? DType::I64 : input.dtype,
                                                             lowering.output_shape(), element)),
                  output);
  }
}

}  // namespace kernfit::lowering
