#include "model/lowering/concat_buffers.h"

namespace kernfit::lowering {

std::optional<Value> ConcatBuffers::slice_for(const std::string& value) {
  const Home* home = layers_.home_of(value);
  if (home == nullptr) return std::nullopt;
  const auto [buffer, is_new] = buffers_.try_emplace(home->buffer);
  if (is_new) {
    const Shape shape = graph_.tensor(home->buffer).shape.value_or(Shape{});
    buffer->second =
        scope_.network.add_storage(Network::Storage::Kind::Activation, home->dtype,
                                   Strided::dense(shape).permuted(channels_last("", shape).order).shape);
    scope_.network.storages.back().pitch = shape[1];
    scope_.network.storages.back().is_cut = true;
  }
  Value slice = buffer->second;
  slice.view.shape.back() = graph_.tensor(value).shape.value_or(Shape{}).at(1);
  slice.view.offset = home->first_channel;
  return slice;
}

bool ConcatBuffers::lower(const Node& node) {
  const std::optional<Value> whole =
      node.op == "Concat" && !node.outputs.empty() ? slice_for(node.outputs[0]) : std::nullopt;
  if (!whole) return false;
  const Shape order = channels_last("", whole->shape()).order;
  Value slice = *whole;
  for (const std::string& name : node.inputs) {
    const Value part = scope_.value_of(name, graph_).permuted(order);
    slice.view.shape.back() = part.shape().back();
    scope_.name_nodes({&name, 1});
    scope_.network.current_nodes.push_back(node.describe());
    scope_.network.store(part, slice.reshaped(part.shape()));
    slice.view.offset += part.shape().back();
  }
  const Tensor& tensor = graph_.tensor(node.outputs[0]);
  Value& value = scope_.values[node.outputs[0]] =
      whole->reshaped(Strided::dense(tensor.shape.value_or(Shape{})).permuted(order).shape)
          .permuted(inverse(order));
  value.dtype = dtype_of(tensor.type).value_or(DType::F32);
  value.extents = extents_from(tensor.sizes());
  return true;
}

}  // namespace kernfit::lowering
