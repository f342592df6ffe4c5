#pragma once

// What the attention operators are written with. They come out as exporters write attention, which
// replace_attention then fuses.

#include "model/graph/expansion.h"

namespace kernfit::ops {

/// From [batch, rows, heads * depth] to [batch, heads, rows, depth]. One that has four axes stays.
Name split_heads(Expansion& e, const Name& value, std::int64_t heads);
Name merge_heads(Expansion& e, const Name& value);

/// Queries times keys, scaled by the node's `scale` or else by the root of their depth.
Name attention_scores(Expansion& e, const Name& queries, const Name& keys);
/// The weights times the values.
Name attended(Expansion& e, const Name& weights, const Name& values);
/// [queries, keys]: whether a key comes at most `offset` places after the query.
Name is_past(Expansion& e, std::int64_t queries, std::int64_t keys, std::int64_t offset);
/// [batch, 1, 1, keys]: whether a key is within its sequence's length.
Name is_within(Expansion& e, const Name& lengths, std::int64_t keys);

}  // namespace kernfit::ops
