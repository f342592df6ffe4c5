#include "model/graph/input_shapes.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/text.h"

namespace kernfit {
namespace {

using Dims = std::vector<DeclaredTensor::Dim>;

std::string dims_text(const Dims& dims) {
  const auto word = [](const DeclaredTensor::Dim& dim) {
    return dim.size ? std::to_string(*dim.size) : printable(dim.symbol.empty() ? "?" : dim.symbol);
  };
  return joined(mapped(dims, word), "x");
}

/// Weights may arrive as inputs, and their first axis is no batch.
std::set<std::string> weight_names(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes) {
    const bool has_weights =
        node.op.starts_with("Conv") || node.op == "Gemm" || node.op.ends_with("Normalization");
    if (has_weights && !node.inputs.empty()) names.insert(node.inputs.begin() + 1, node.inputs.end());
  }
  return names;
}

class InputBinder {
 public:
  InputBinder(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices)
      : graph_(graph), options_(options), notices_(notices), weights_(weight_names(graph)) {}

  InputSizes bind() {
    for (const DeclaredTensor& input : graph_.inputs) name_ranges(input);
    for (const auto& [name, shape] : options_.shapes) bind_given(name, shape);
    for (const DeclaredTensor& input : graph_.inputs) {
      // A sequence or an optional has no shape to ask for, and lowering refuses it.
      if (input.type == kUnknownType) graph_.tensors.try_emplace(input.name);
      if (!graph_.tensors.contains(input.name)) bind_declared(input);
      add_ranged_axes(input);
    }
    return sizes_;
  }

 private:
  [[nodiscard]] static DeclaredTensor::Dim dim_of(const DeclaredTensor& input, std::size_t axis) {
    return input.dims && axis < input.dims->size() ? (*input.dims)[axis] : DeclaredTensor::Dim();
  }

  /// Its symbol, or else a name of its own.
  [[nodiscard]] static std::string range_name(const DeclaredTensor& input, std::size_t axis) {
    const std::string symbol = dim_of(input, axis).symbol;
    return symbol.empty() ? fmt::format("{}[{}]", input.name, axis) : symbol;
  }

  /// Makes a range of each size that --shape gives as one.
  void name_ranges(const DeclaredTensor& input) {
    if (!options_.least_shapes.contains(input.name) || !options_.shapes.contains(input.name)) return;
    const Shape& least = options_.least_shapes.at(input.name);
    const Shape& most = options_.shapes.at(input.name);
    for (std::size_t axis = takes_batch_flag(input.name) ? 1 : 0; axis < most.size(); ++axis) {
      if (least[axis] == most[axis]) continue;
      const SizeRange& range = sizes_.ranges[range_of({range_name(input, axis), least[axis], most[axis]})];
      if (range.least != least[axis] || range.most != most[axis])
        throw input_error("--shape: the size '{}' has two ranges, {}..{} and {}..{}", printable(range.name),
                          range.least, range.most, least[axis], most[axis]);
    }
  }

  std::size_t range_of(SizeRange range) {
    const auto index = static_cast<std::size_t>(
        std::ranges::find(sizes_.ranges, range.name, &SizeRange::name) - sizes_.ranges.begin());
    if (index == sizes_.ranges.size()) sizes_.ranges.push_back(std::move(range));
    return index;
  }

  [[nodiscard]] bool takes_batch_flag(const std::string& input) const {
    return options_.batch && !weights_.contains(input);
  }

  /// An axis follows the range of its symbol, and the first one that of --batch.
  void add_ranged_axes(const DeclaredTensor& input) {
    std::optional<Shape>& shape = graph_.tensors[input.name].shape;
    for (std::size_t axis = 0; shape && axis < shape->size(); ++axis) {
      const DeclaredTensor::Dim dim = dim_of(input, axis);
      const bool is_batch =
          options_.least_batch && (*shape)[axis] == options_.batch &&
          ((axis == 0 && batched_.contains(input.name)) || batch_symbols_.contains(dim.symbol));
      SizeRange range{is_batch ? "batch" : range_name(input, axis), options_.least_batch.value_or(1),
                      (*shape)[axis]};
      if (!is_batch && std::ranges::count(sizes_.ranges, range.name, &SizeRange::name) == 0) continue;
      const std::size_t index = range_of(std::move(range));
      sizes_.ranged_axes.push_back({input.name, axis, index});
      settle(dim, axis, (*shape)[axis] = sizes_.ranges[index].most);
      if (!dim.size) continue;
      sizes_.overridden = true;
      if (axis > 0) continue;
      sizes_.batch_range = index;
      sizes_.old_batch = *dim.size;
      sizes_.new_batch = (*shape)[0];
    }
  }

  void note_batched(const DeclaredTensor& input) {
    batched_.insert(input.name);
    if (const std::string symbol = dim_of(input, 0).symbol; !symbol.empty()) batch_symbols_.insert(symbol);
  }

  void bind_given(const std::string& name, Shape shape) {
    const auto input = std::ranges::find(graph_.inputs, name, &DeclaredTensor::name);
    if (input == graph_.inputs.end()) {
      const auto names = mapped(graph_.inputs, [](auto& known) { return printable(known.name); });
      throw input_error("--shape: the model has no input '{}'; {}", printable(name), suggest(name, names));
    }
    if (takes_batch_flag(name) && !shape.empty()) {
      shape.front() = options_.batch.value_or(1);
      note_batched(*input);
    }
    if (const std::optional<Dims>& dims = input->dims) {
      if (dims->size() != shape.size())
        throw input_error("--shape: input '{}' has {} axes ({}), not {}", printable(name), dims->size(),
                          dims_text(*dims), shape.size());
      for (std::size_t axis = 0; axis < shape.size(); ++axis) settle((*dims)[axis], axis, shape[axis]);
    }
    graph_.tensors[name] = {input->type, std::move(shape)};
  }

  void bind_declared(const DeclaredTensor& input) {
    const std::string name = printable(input.name);
    if (!input.dims)
      throw input_error("input '{}' has no shape; give it one, as in --shape {}", name,
                        shell_word(name + "=1x3x224x224"));
    Shape shape;
    for (const DeclaredTensor::Dim& dim : *input.dims) {
      const std::optional<std::int64_t> size = shape.empty() ? first_size(input.name, dim) : known_size(dim);
      if (shape.empty() && takes_batch_flag(input.name) &&
          (dim.size ? dim.size == fixed_batch_ : !known_size(dim)))
        note_batched(input);
      if (!size)
        throw input_error("input '{}' has the shape {}, with axis {} left open; give every size, as in{}",
                          name, dims_text(*input.dims), shape.size(), example_flags());
      settle(dim, shape.size(), *size);
      shape.push_back(*size);
    }
    graph_.tensors[input.name] = {input.type, std::move(shape)};
  }

  /// For all inputs that need one, with usual sizes in the place of the open ones.
  [[nodiscard]] std::string example_flags() const {
    std::string flags;
    for (const DeclaredTensor& input : graph_.inputs) {
      const Dims dims = input.dims.value_or(Dims{});
      Shape shape;
      bool is_needed = false;
      for (const DeclaredTensor::Dim& dim : dims) {
        const std::int64_t usual = dims.size() < 4 ? 128 : (shape.size() == 1 ? 3 : 224);
        is_needed = is_needed || (!shape.empty() && !known_size(dim));
        shape.push_back(known_size(dim).value_or(shape.empty() ? options_.batch.value_or(1) : usual));
      }
      if (is_needed && !options_.shapes.contains(input.name))
        flags += " --shape " + shell_word(fmt::format("{}={}", printable(input.name), fmt::join(shape, "x")));
    }
    return flags;
  }

  [[nodiscard]] std::optional<std::int64_t> known_size(const DeclaredTensor::Dim& dim) const {
    const auto bound = sizes_.symbols.find(dim.symbol);
    return bound != sizes_.symbols.end() && !dim.size ? bound->second : dim.size;
  }

  std::optional<std::int64_t> first_size(const std::string& input, const DeclaredTensor::Dim& dim) {
    if (weights_.contains(input)) return known_size(dim);
    if (dim.size) {
      // The first input's first axis is the batch, and so is any other input's that equals it.
      if (!std::exchange(saw_batch_, true)) fixed_batch_ = dim.size;
      return dim.size == fixed_batch_ && options_.batch ? options_.batch : dim.size;
    }
    saw_batch_ = true;
    if (known_size(dim)) return known_size(dim);
    if (!options_.batch) {
      notices_.push_back(
          fmt::format("input '{}' has a symbolic batch size; using batch 1 (choose another with --batch)",
                      printable(input)));
    }
    return options_.batch.value_or(1);
  }

  void settle(const DeclaredTensor::Dim& dim, std::size_t axis, std::int64_t size) {
    if (!dim.symbol.empty()) sizes_.symbols[dim.symbol] = size;
    if (!dim.size || *dim.size == size) return;
    sizes_.overridden = true;
    if (axis > 0) return;
    sizes_.old_batch = *dim.size;
    sizes_.new_batch = size;
  }

  Graph& graph_;
  const ModelOptions& options_;
  std::vector<std::string>& notices_;
  std::set<std::string> weights_;
  InputSizes sizes_;
  /// The inputs whose first axis --batch has set, and the symbols of those axes.
  std::set<std::string> batched_;
  std::set<std::string> batch_symbols_;
  bool saw_batch_ = false;
  std::optional<std::int64_t> fixed_batch_;
};

bool has_matching_node(const Graph& graph, const std::string& pattern) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return name_matches(node.label(), pattern) ||
           std::ranges::any_of(node.attributes, [&](const auto& attribute) {
             return attribute.second.graph && has_matching_node(*attribute.second.graph, pattern);
           });
  });
}

}  // namespace

void InputSizes::merge_ranges(std::size_t one, std::size_t other) {
  const auto [kept, dropped] = std::minmax(one, other);
  ranges.erase(ranges.begin() + static_cast<std::ptrdiff_t>(dropped));
  const auto renumber = [&](std::size_t& range) {
    range = range == dropped ? kept : range - (range > dropped ? 1 : 0);
  };
  for (RangedAxis& axis : ranged_axes) renumber(axis.range);
  if (batch_range) renumber(*batch_range);
}

bool name_matches(const std::string& name, const std::string& pattern) {
  return contains(name, pattern) || fnmatch(fmt::format("*{}*", pattern).c_str(), name.c_str(), 0) == 0;
}

std::vector<ModelOptions> ModelOptions::for_each_shape() const {
  std::vector<ModelOptions> all(1 + also_shapes.size(), *this);
  for (std::size_t i = 0; const auto& [most, least] : also_shapes) {
    ModelOptions& other = all[++i];
    for (const auto& [input, shape] : most) {
      other.shapes[input] = shape;
      other.least_shapes[input] = least.at(input);
    }
  }
  return all;
}

std::optional<DType> ModelOptions::dtype_for(const Node& node) const {
  for (const auto& [pattern, type] : std::views::reverse(layer_dtypes)) {
    if (name_matches(node.label(), pattern)) return type;
  }
  // It has FP32's range and f16's precision, and is FP32 itself on boards without its tensor cores.
  return !overflowing.empty() && overflowing.contains(node.describe()) ? DType::Tf32 : dtype;
}

bool ModelOptions::asks_for_8_bits() const {
  return size_of(dtype.value_or(DType::F32)) == 1 ||
         std::ranges::any_of(layer_dtypes, [](const auto& rule) { return size_of(rule.second) == 1; });
}

void require_matching_nodes(const Graph& graph, const ModelOptions& options) {
  for (const auto& rule : options.layer_dtypes) {
    if (!has_matching_node(graph, rule.first))
      throw input_error("--layer-dtype: no node's name matches '{}'; the names look like '{}'",
                        printable(rule.first),
                        graph.nodes.empty() ? "" : printable(graph.nodes[graph.nodes.size() / 2].label()));
  }
}

InputSizes bind_inputs(Graph& graph, const ModelOptions& options, std::vector<std::string>& notices) {
  return InputBinder(graph, options, notices).bind();
}

}  // namespace kernfit
