#pragma once

#include "kernels/ptx/elements.cuh"

// How a routine's parameters name a second layer that it computes: see kernels/ops/chain.
//
// A `Producer` computes the routine's input as it is loaded. Its function
//
//     compute(input, buffers, pixels[Count], valid[Count], channel, values[Count][Run])
//
// gives a run of channels of each pixel, and zeros for a pixel that is not valid. A `Consumer` takes the
// place of TiledGemm's Output.

namespace kf {

struct FusedBuffers {
  const char* weight;
  const char* bias;
  const char* residual;
  // The second input of a concat.
  const char* second;
};

struct NotFused {};

// Only the types of these are used.
template <class P>
__device__ typename P::Producer producer_of(int);
template <class P>
__device__ NotFused producer_of(long);
template <class P>
using ProducerOf = decltype(producer_of<P>(0));

template <class P, class Otherwise>
__device__ typename P::template Consumer<P> consumer_of(int);
template <class P, class Otherwise>
__device__ Otherwise consumer_of(long);

}  // namespace kf
