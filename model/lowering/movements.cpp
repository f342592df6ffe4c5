#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "model/lowering/lowering.h"

namespace kernfit::lowering {
namespace {

using Count = Value::Count;

/// The axis of the output that the input's open one becomes.
std::size_t open_axis_after(const Lowering& lowering, const Tensor& output, const Shape& from,
                            std::size_t open) {
  const Shape shape = output.shape.value_or(Shape{});
  const auto before = [](const Shape& sizes, std::size_t axis) {
    return product(std::span(sizes).first(axis));
  };
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!output.selection) {
      if (shape[axis] == from[open] && before(shape, axis) == before(from, open)) return axis;
      continue;
    }
    const auto [along, step] = output.selection->axes[axis];
    if (along != open || step != 1 || output.selection->start[open] != 0) continue;
    // Only the first so many are the same rows whatever the count.
    if (shape[axis] == from[open] ||
        (lowering.node().op == "Slice" && std::ranges::min(lowering.required_operand("ends", 2)) >= 0))
      return axis;
  }
  throw Mismatch("it cuts into, or merges, an axis whose size depends on the data");
}

void rearrange(Lowering& lowering) {
  const Value input = lowering.open_value(0);
  for (std::size_t i = 0; i < lowering.node().outputs.size(); ++i) {
    const Tensor& output = lowering.graph().tensor(lowering.node().outputs[i]);
    if (!lowering.has_output(i)) continue;
    if (!output.selection && !output.reshaped) throw NotKnown{};
    const std::optional<Strided> view = output.view_from(input.view);
    Value result = view ? input.viewed(*view) : input.reshaped(lowering.output_shape(i));
    if (input.count)
      result.count = {input.count->storage,
                      open_axis_after(lowering, output, input.shape(), input.count->axis)};
    lowering.give(result, i);
  }
}

void dropout(Lowering& lowering) {
  expect(!lowering.node().has_input(2) || lowering.values(2).at(0) == 0, "only inference mode is supported");
  lowering.give(lowering.open_value(0));
  if (lowering.has_output(1)) lowering.give(Value::filled(DType::Bool, lowering.output_shape(1), 1), 1);
}

void concat(Lowering& lowering) {
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), lowering.output_shape().size());
  std::vector<Value> parts;
  std::optional<Count> count;
  for (std::size_t i = 0; i < lowering.node().inputs.size(); ++i) {
    parts.push_back(lowering.open_value(i));
    const std::optional<Count> open = parts.back().count;
    if (!open) continue;
    expect(open->axis != axis && count.value_or(*open).storage == open->storage,
           "it joins tensors whose sizes depend on the data");
    count = open;
  }
  const auto element = [parts, axis, dtype = lowering.output_dtype()](Code& code, const Index& place) {
    std::string result = code.variable(working_type(dtype), "0");
    for (std::int64_t start = 0; const Value& part : parts) {
      Index within = place;
      within[axis] = code.index("{} - {}", place[axis], std::exchange(start, start + part.shape()[axis]));
      code.open(fmt::format("if ({0} >= 0 && {0} < {1})", within[axis], part.shape()[axis]));
      code.statement("{} = {};", result, part.at(code, within));
      code.close();
    }
    return result;
  };
  lowering.give(element, count);
}

std::string within(Code& code, const std::string& index, std::int64_t size) {
  return code.index("kf::index_within({}, {})", index, size);
}

void gather_slices(Lowering& lowering) {
  if (lowering.graph().tensor(lowering.node().outputs[0]).selection) {
    rearrange(lowering);
    return;
  }
  const Value data = lowering.open_value(0);
  const Value indices = lowering.open_value(1);
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), data.shape().size());
  const std::size_t rank = indices.shape().size();
  expect(!data.count || (data.count->axis != axis && !indices.count),
         "it gathers along an axis whose size depends on the data");
  std::optional<Count> count = data.count ? data.count : indices.count;
  if (count && (indices.count || count->axis > axis)) count->axis += indices.count ? axis : rank - 1;
  const auto element = [=](Code& code, Index place) {
    const auto first = place.begin() + static_cast<std::ptrdiff_t>(axis);
    const auto end = first + static_cast<std::ptrdiff_t>(rank);
    const std::string chosen = within(code, indices.at(code, {first, end}), data.shape()[axis]);
    place.insert(place.erase(first, end), chosen);
    return data.at(code, place);
  };
  lowering.give(element, count);
}

void gather_elements(Lowering& lowering) {
  const Value data = lowering.value(0);
  const Value indices = lowering.open_value(1);
  const std::size_t axis = axis_in(lowering.node().integer("axis", 0), data.shape().size());
  Shape reach = indices.shape();
  reach.at(axis) = 0;
  expect(std::ranges::equal(reach, data.shape(), std::less_equal()), "its indices do not suit its data");
  const auto element = [=](Code& code, Index place) {
    place[axis] = within(code, indices.at(code, place), data.shape()[axis]);
    return data.at(code, place);
  };
  lowering.give(element, indices.count);
}

void gather_nd(Lowering& lowering) {
  const Value data = lowering.value(0);
  const Value indices = lowering.open_value(1);
  const std::ptrdiff_t shared = lowering.node().integer("batch_dims", 0);
  const std::ptrdiff_t leading = std::ssize(indices.shape()) - 1;
  expect(shared >= 0 && shared <= leading &&
             std::equal(indices.shape().begin(), indices.shape().begin() + shared, data.shape().begin()) &&
             (!indices.count || std::cmp_less(indices.count->axis, leading)),
         "its indices do not suit its data");
  const auto element = [=](Code& code, const Index& place) {
    Index source(place.begin(), place.begin() + shared);
    for (std::int64_t i = 0; i < indices.shape().back(); ++i) {
      Index of_index(place.begin(), place.begin() + leading);
      of_index.push_back(std::to_string(i));
      source.push_back(within(code, indices.at(code, of_index), data.shape()[source.size()]));
    }
    source.insert(source.end(), place.begin() + leading, place.end());
    return data.at(code, source);
  };
  lowering.give(element, indices.count);
}

void tile(Lowering& lowering) {
  lowering.give([input = lowering.value(0)](Code& code, Index place) {
    for (std::size_t axis = 0; axis < place.size(); ++axis)
      place[axis] = code.index("{} % {}", place[axis], input.shape()[axis]);
    return input.at(code, place);
  });
}

std::string padded_index(Code& code, const std::string& mode, const std::string& index, std::int64_t size) {
  if (mode == "wrap") return code.index("({0} % {1} + {1}) % {1}", index, size);
  if (mode != "reflect" || size == 1) return code.index("kf::clamped({}, {})", index, size);
  const std::string phase = code.index("({0} < 0 ? -{0} : {0}) % {1}", index, 2 * size - 2);
  return code.index("{0} < {1} ? {0} : {2} - {0}", phase, size, 2 * size - 2);
}

void pad(Lowering& lowering) {
  const Value input = lowering.value(0);
  const Shape pads = lowering.required_operand("pads", 1);
  const std::optional<Shape> axes = lowering.operand("axes", 3);
  const std::string mode = lowering.node().text("mode", "constant");
  expect(mode == "constant" ||
             ((mode == "reflect" || mode == "edge" || mode == "wrap") && product(input.shape()) > 0),
         "its mode is not supported");
  Shape before(input.shape().size());
  for (std::size_t i = 0; i < pads.size() / 2; ++i)
    before.at(axes ? axis_in(axes->at(i), before.size()) : i) = pads[i];
  const Value filling = lowering.node().has_input(2)
                            ? lowering.value(2)
                            : Value::filled(input.dtype, {}, lowering.node().number("value", 0));
  lowering.give([=](Code& code, Index place) {
    std::string inside = "true";
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const std::string shifted = code.index("{} - ({})", place[axis], before[axis]);
      place[axis] = padded_index(code, mode, shifted, input.shape()[axis]);
      inside += fmt::format(" && {} == {}", place[axis], shifted);
    }
    const std::string found = input.at(code, place);
    return mode != "constant"
               ? found
               : code.let(input.dtype, "{} ? {} : {}", product(input.shape()) > 0 ? inside : "false", found,
                          filling.at(code, Index(filling.shape().size(), "0")));
  });
}

void move_blocks(Lowering& lowering) {
  const Value input = lowering.value(0);
  const std::int64_t block = lowering.node().integer("blocksize", 1);
  const std::int64_t depth = lowering.output_shape().at(1);
  const auto [n, c, h, w] =
      std::array{input.shape().at(0), input.shape().at(1), input.shape().at(2), input.shape().at(3)};
  const bool to_depth = lowering.node().op == "SpaceToDepth";
  expect(product(lowering.output_shape()) == product(input.shape()),
         "its block size does not divide its input");
  if (to_depth) {
    lowering.give(input.reshaped({n, c, h / block, block, w / block, block}).permuted({0, 3, 5, 1, 2, 4}));
  } else if (lowering.node().text("mode", "DCR") == "DCR") {
    lowering.give(input.reshaped({n, block, block, depth, h, w}).permuted({0, 3, 4, 1, 5, 2}));
  } else {
    lowering.give(input.reshaped({n, depth, block, block, h, w}).permuted({0, 1, 4, 2, 5, 3}));
  }
}

}  // namespace

void add_movements(Lowerers& lowerers) {
  for (const char* op :
       {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand"})
    lowerers[op] = rearrange;
  lowerers.insert({{"Dropout", dropout},
                   {"Concat", concat},
                   {"Gather", gather_slices},
                   {"GatherElements", gather_elements},
                   {"GatherND", gather_nd},
                   {"Tile", tile},
                   {"Pad", pad},
                   {"DepthToSpace", move_blocks},
                   {"SpaceToDepth", move_blocks}});
}

}  // namespace kernfit::lowering
