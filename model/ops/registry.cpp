#include "model/ops/registry.h"

namespace kernfit::ops {

void Registry::add_shape_arithmetic(Entries more) {
  for (auto& entry : more) entry.second.computes_shapes = true;
  add(std::move(more));
}

const Registry::Entries& all_operators() {
  static const Registry registry = [] {
    Registry all;
    for (const auto add : {add_constants, add_elementwise, add_indexing, add_layers, add_pooling,
                           add_reductions, add_resize, add_top_k, add_views})
      add(all);
    return all;
  }();
  return registry.entries;
}

const Operator& operator_for(std::string_view op) {
  static const Operator unknown;
  const auto found = all_operators().find(op);
  return found != all_operators().end() ? found->second : unknown;
}

}  // namespace kernfit::ops
