#include "interop/onnxruntime/part.h"

#include <algorithm>

#include "core/text.h"

namespace kernfit::ort {

std::vector<std::string> shape_flags(const Part& part) {
  const auto text = [](const Axis& axis) {
    const auto [least, most] = axis.range;
    return least == most ? std::to_string(most) : fmt::format("{}..{}", least, most);
  };
  std::vector<std::string> flags;
  for (const auto& [name, axes] : part.inputs) {
    if (std::ranges::count(axes, Axis::Kind::Fixed, &Axis::kind) < std::ssize(axes))
      flags.push_back(fmt::format("--shape={}={}", name, joined(mapped(axes, text), "x")));
  }
  return flags;
}

const Part::Input* open_input(const Part& part) {
  const auto found = std::ranges::find_if(part.inputs, [](const Part::Input& input) {
    return std::ranges::count(input.axes, Axis::Kind::Open, &Axis::kind) > 0;
  });
  return found != part.inputs.end() ? &*found : nullptr;
}

}  // namespace kernfit::ort
