#include "interop/onnxruntime/input_sizes.h"

#include <algorithm>

#include "core/text.h"

namespace kernfit::ort {
namespace {

Axis fixed(std::int64_t size) { return {Axis::Kind::Fixed, {size, size}}; }

Axis open_axis(std::size_t axis, std::size_t rank, UsualSizes usual) {
  const std::int64_t of_picture = axis == 1 ? 3 : usual.picture;
  const std::int64_t size = rank < 4 ? usual.sequence : of_picture;
  return {Axis::Kind::Open, axis == 0 ? Range{1, 1} : Range{size, size}};
}

}  // namespace

InputSizes::InputSizes(const OrtGraph* graph, const Options& options, UsualSizes usual) {
  Values inputs = inputs_of(graph);
  std::erase_if(inputs, is_constant);
  const auto names = mapped(inputs, [](const OrtValueInfo* input) { return name_of(input); });
  for (const auto& [name, ranges] : options.shapes) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw input_error("the option shape: the model has no input '{}'; {}", printable(name),
                        suggest(name, names));
    add_given(*(inputs.begin() + (found - names.begin())), ranges, options);
  }
  bool takes_batch = false;
  for (const OrtValueInfo* input : inputs) {
    if (!inputs_.contains(name_of(input))) add_declared(input, options, usual);
    const Axes axes = axes_of(input).value_or(Axes{});
    takes_batch = takes_batch || (!axes.empty() && axes.front().range == options.batch);
  }
  if (options.batch && !takes_batch)
    throw InputError(
        "the option batch: the model fixes another batch size, and ONNX Runtime accepts only that; export it "
        "with a dynamic first axis");
}

void InputSizes::add_given(const OrtValueInfo* input, const std::vector<Range>& ranges,
                           const Options& options) {
  const std::string name = name_of(input);
  const std::vector<Dim> dims = dims_of(input).value_or(std::vector<Dim>(ranges.size()));
  if (dims.size() != ranges.size())
    throw input_error("the option shape: '{}' has {} axes, not {}", printable(name), dims.size(),
                      ranges.size());
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const Range range = i == 0 ? options.batch.value_or(ranges[i]) : ranges[i];
    const Axis axis = dims[i].size >= 0 ? fixed(dims[i].size) : Axis{Axis::Kind::Given, range};
    if (axis.range != range)
      throw input_error(
          "the option shape: the model fixes axis {} of '{}' at {}, and ONNX Runtime accepts only that", i,
          printable(name), dims[i].size);
    if (!dims[i].symbol.empty() && symbols_.try_emplace(dims[i].symbol, axis).first->second.range != range)
      throw input_error("the option shape gives the size '{}' twice, differently", printable(dims[i].symbol));
    inputs_[name].push_back(axis);
  }
}

void InputSizes::add_declared(const OrtValueInfo* input, const Options& options, UsualSizes usual) {
  const std::optional<std::vector<Dim>> dims = dims_of(input);
  if (!dims) return;
  Axes& axes = inputs_[name_of(input)];
  for (const Dim& dim : *dims) {
    Axis axis = open_axis(axes.size(), dims->size(), usual);
    if (axes.empty() && options.batch) axis = {Axis::Kind::Given, *options.batch};
    if (!dim.symbol.empty()) axis = symbols_.try_emplace(dim.symbol, axis).first->second;
    axes.push_back(dim.size >= 0 ? fixed(dim.size) : axis);
    if (axes.size() > 1 && axes.back().kind == Axis::Kind::Open) uses_usual_sizes_ = true;
  }
}

std::optional<Axes> InputSizes::axes_of(const OrtValueInfo* value) const {
  if (const auto input = inputs_.find(name_of(value)); input != inputs_.end()) return input->second;
  const std::optional<std::vector<Dim>> dims = dims_of(value);
  if (!dims) return std::nullopt;
  Axes axes;
  for (const Dim& dim : *dims) {
    if (dim.size < 0 && !symbols_.contains(dim.symbol)) return std::nullopt;
    axes.push_back(dim.size >= 0 ? fixed(dim.size) : symbols_.at(dim.symbol));
  }
  return axes;
}

}  // namespace kernfit::ort
