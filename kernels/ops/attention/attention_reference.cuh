#pragma once

#include "core/plain_elements.cuh"

// The definition of attention, one query at a time. It shares no code with the routines.
template <class S>
__device__ void attention_row(long long index, const void* query, const void* key, const void* value,
                              void* output) {
  const long long row = index % S::s;
  const long long head = index / S::s % S::h;
  const long long batch = index / S::s / S::h;
  const long long queries = batch * S::query_b + head * S::query_h + row * S::query_s;
  const auto keys = [&](long long j) { return batch * S::key_b + head * S::key_h + j * S::key_s; };
  const auto score = [&](long long j) {
    float sum = 0.0f;
    for (int i = 0; i < S::d; ++i) {
      sum += plain::read(query, S::type, queries + i) * plain::read(key, S::type, keys(j) + S::part + i);
    }
    return sum * S::scale;
  };
  float most = score(0);
  for (int j = 1; j < S::kv; ++j) most = fmaxf(most, score(j));
  float total = 0.0f;
  float sums[S::d] = {};
  for (int j = 0; j < S::kv; ++j) {
    const float weight = expf(score(j) - most);
    total += weight;
    for (int i = 0; i < S::d; ++i)
      sums[i] += weight * plain::read(value, S::type, keys(j) + 2ll * S::part + i);
  }
  for (int i = 0; i < S::d; ++i) {
    plain::write(output, S::type, batch * S::output_b + head * S::output_h + row * S::output_s + i,
                 sums[i] / total);
  }
}

template <class S>
__device__ void attention_row(long long index, const void* all_three, void* output) {
  attention_row<S>(index, all_three, all_three, all_three, output);
}
