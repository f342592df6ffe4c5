#include "runtime/bound_steps.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "core/ranges.h"

namespace kernfit {
namespace {

using Region = Bundle::Region;

/// Past so many, a run that needs a new mix of cluster shapes instantiates the graph for it.
constexpr std::int64_t kMostPreparedSizes = std::int64_t{1} << 18;

bool is_outer(const Bundle::Argument& argument) {
  return argument.region == Region::Input || argument.region == Region::Output;
}

bool follows_sizes(const Bundle::Step& step) {
  return step.launch.blocks || !step.variants.empty() ||
         std::ranges::any_of(step.arguments, [](const Bundle::Argument& argument) {
           return argument.extent || (argument.map && !argument.map->size_extents.empty());
         });
}

template <class Value>
void put(const Value& value, std::vector<std::byte>& argument) {
  std::memcpy(argument.data(), &value, sizeof value);
}

}  // namespace

BoundSteps::BoundSteps(Bundle bundle, const Kernels& kernels, const Starts& starts, Device& device)
    : bundle_(std::move(bundle)),
      starts_(starts),
      device_(device),
      sizes_(most_of(bundle_.ranges)),
      buffers_(bundle_.inputs.size() + bundle_.outputs.size()),
      has_moved_(buffers_.size()) {
  for (std::size_t i = 0; i < bundle_.steps.size(); ++i) {
    add_node(bundle_.steps[i], kernels[i]);
    fill(i);
    nodes_[i].is_stale = false;
  }
  graph_ = device_.record(calls_, mapped(bundle_.steps, &Bundle::Step::after));
  prepare_variants();
}

void BoundSteps::prepare_variants() {
  std::map<Extent, std::set<std::int64_t>> limits;
  for (const Bundle::Step& step : bundle_.steps) {
    for (const Bundle::Step& variant : step.variants) {
      for (const auto& [extent, most] : variant.limits) limits[extent].insert(most);
    }
  }
  if (limits.empty()) return;
  // Sizes that are within the same limits take the same kernels.
  std::set<std::vector<std::int64_t>> prepared;
  std::vector<std::int64_t> sizes = least_of(bundle_.ranges);
  for (std::int64_t tried = 0; tried < kMostPreparedSizes; ++tried) {
    std::vector<std::int64_t> nearest;
    for (const auto& [extent, values] : limits) {
      const auto limit = values.lower_bound(extent.at(sizes));
      nearest.push_back(limit == values.end() ? 0 : *limit);
    }
    if (prepared.insert(std::move(nearest)).second) {
      resize(sizes);
      update_nodes();
      graph_->prepare();
    }
    if (!advance(sizes, bundle_.ranges)) break;
  }
  resize(most_of(bundle_.ranges));
}

void BoundSteps::add_node(const Bundle::Step& step, const std::vector<void*>& kernels) {
  Node& node = nodes_.emplace_back(Node{.follows_sizes = follows_sizes(step), .is_stale = true});
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Bundle::Step& variant = i < step.variants.size() ? step.variants[i] : step;
    const Launch& launch = variant.launch;
    Call& call = node.spares.emplace_back(
        Call{kernels[i], launch.grid, launch.block, launch.dynamic_shared, {}, launch.starts_early});
    for (const Bundle::Argument& argument : variant.arguments) {
      if (argument.region == Region::Word) {
        call.add(std::uint32_t{});
      } else {
        argument.map ? call.add(EncodedMap{}) : call.add(DeviceAddress{});
      }
      if (is_outer(argument) && std::ranges::count(node.buffers, buffer_of(argument)) == 0)
        node.buffers.push_back(buffer_of(argument));
    }
  }
  calls_.push_back(std::exchange(node.spares.front(), {}));
}

std::size_t BoundSteps::buffer_of(const Bundle::Argument& argument) const {
  return static_cast<std::size_t>(argument.value) +
         (argument.region == Region::Output ? bundle_.inputs.size() : 0);
}

DeviceAddress BoundSteps::address_of(const Bundle::Argument& argument) const {
  return starts_.at(static_cast<std::size_t>(argument.region)) + static_cast<DeviceAddress>(argument.value);
}

void BoundSteps::fill(std::size_t index) {
  Bundle::Step& whole = bundle_.steps[index];
  const auto serving = std::ranges::find_if(whole.variants, [&](const Bundle::Step& variant) {
    return std::ranges::all_of(variant.limits,
                               [&](auto& limit) { return limit.extent.at(sizes_) <= limit.most; });
  });
  Bundle::Step& step = serving != whole.variants.end() ? *serving : whole;
  Node& node = nodes_[index];
  Call& call = calls_[index];
  std::swap(call, node.spares[node.chosen]);
  node.chosen = static_cast<std::size_t>(serving - whole.variants.begin());
  std::swap(call, node.spares[node.chosen]);

  if (const std::optional<Extent>& blocks = step.launch.blocks)
    call.grid[0] = std::min(blocks->at(sizes_), step.launch.grid[0]);
  for (std::size_t i = 0; i < step.arguments.size(); ++i) {
    Bundle::Argument& argument = step.arguments[i];
    if (argument.region == Region::Word) {
      put(static_cast<std::uint32_t>(argument.extent ? argument.extent->at(sizes_) : argument.value),
          call.arguments[i]);
      continue;
    }
    const DeviceAddress address = is_outer(argument) ? buffers_[buffer_of(argument)] : address_of(argument);
    if (!argument.map) {
      put(address, call.arguments[i]);
    } else if (address != 0 && (node.is_stale || (is_outer(argument) && has_moved_[buffer_of(argument)]))) {
      TensorMap& map = *argument.map;
      for (const auto& [axis, size] : map.size_extents) map.sizes[axis] = size.at(sizes_);
      for (const auto& [axis, stride] : map.stride_extents) map.strides[axis] = stride.at(sizes_);
      put(device_.encode(map, address), call.arguments[i]);
    }
  }
}

void BoundSteps::resize(std::span<const std::int64_t> sizes) {
  if (std::ranges::equal(sizes, sizes_)) return;
  std::ranges::copy(sizes, sizes_.begin());
  for (auto* tensors : {&bundle_.inputs, &bundle_.outputs}) {
    for (Bundle::Tensor& tensor : *tensors)
      std::ranges::transform(tensor.sizes, tensor.shape.begin(),
                             [&](const Extent& size) { return size.at(sizes); });
  }
  for (Bundle::Layer& layer : bundle_.layers) {
    for (Bundle::Operand& operand : layer.operands) {
      if (operand.extent) operand.elements = operand.extent->at(sizes);
    }
  }
  for (Node& node : nodes_) node.is_stale = node.is_stale || node.follows_sizes;
}

void BoundSteps::bind(const void* const* inputs, void* const* outputs) {
  const std::size_t count = bundle_.inputs.size();
  for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    const auto given =
        std::bit_cast<DeviceAddress>(buffer < count ? inputs[buffer] : outputs[buffer - count]);
    if (std::exchange(buffers_[buffer], given) != given) has_moved_[buffer] = true;
  }
  update_nodes();
}

void BoundSteps::update_nodes() {
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const auto has_moved = [&](std::size_t buffer) -> bool { return has_moved_[buffer]; };
    if (!nodes_[i].is_stale && std::ranges::none_of(nodes_[i].buffers, has_moved)) continue;
    fill(i);
    graph_->refresh(i);
    nodes_[i].is_stale = false;
  }
  has_moved_.assign(buffers_.size(), false);
}

}  // namespace kernfit
