#include <algorithm>

#include "kernels/ops/attention/attention.h"

namespace kernfit {
namespace {

AttentionExtents::Strides strides_of(std::string_view layout, const std::map<char, Extent>& sizes) {
  const auto stride = [&](char axis) {
    Extent all = 1;
    for (const char inner : layout.substr(layout.find(axis) + 1)) all = all * sizes.at(inner);
    return all;
  };
  return {stride('b'), stride('h'), stride('s')};
}

}  // namespace

AttentionExtents::AttentionExtents(const Attention& attention, const LoopForm& form)
    : b(form["b"].size()), s(form["s"].size()), kv(form["kv"].size()) {
  const auto in = [&](std::int64_t heads, const Extent& rows, std::int64_t parts) {
    return strides_of(attention.layout,
                      {{'b', b}, {'h', heads}, {'s', rows}, {'3', parts}, {'d', attention.d}});
  };
  query = in(attention.h, s, 3);
  key = in(attention.h / attention.group, kv, 3);
  output = in(attention.h, s, 1);
  if (attention.bias == Attention::Bias::Padding) mask.batch = kv;
  if (attention.bias == Attention::Bias::Full)
    mask = {attention.bias_h * s * kv, attention.bias_h > 1 ? s * kv : 0, kv};
  const std::size_t outer = std::min(attention.layout.find('3'), attention.layout.find('h'));
  require(!attention.is_packed() || ((b.is_constant() || attention.layout.find('b') < outer) &&
                                     (s.is_constant() || attention.layout.find('s') < outer)),
          "in one tensor, an axis with a range of sizes must come before the heads and the 3");
  require(!attention.windows || (s.is_constant() && (b.is_constant() || attention.layout.front() == 'b')),
          "of windows, only the number can be a range, as the outermost axis");
}

void AttentionExtents::add_to(Routine& routine) const {
  routine.add({{"kFixedKeys", flag(kv.is_constant())}});
  routine.sizes = {{"queries", s}, {"keys", kv}};
  for (const auto& [name, strides] :
       {std::pair<std::string, Strides>{"query", query}, {"key", key}, {"output", output}, {"mask", mask}}) {
    routine.sizes.insert(
        routine.sizes.end(),
        {{name + "_batch", strides.batch}, {name + "_head", strides.head}, {name + "_row", strides.row}});
  }
}

}  // namespace kernfit
