#pragma once

// A fixed amount of dependent arithmetic, whose time therefore tells the clock that the GPU is really running
// at. The worker times it after every candidate, so its name and its length are part of the protocol.

extern "C" __global__ void control(float* never_written, float seed) {
  float value = seed + threadIdx.x;
#pragma unroll 64
  for (int step = 0; step < 16384; ++step) value = value * 0.999f + seed;
  // Never true for a positive seed, but the compiler cannot know that.
  if (value < 0.0f) *never_written = value;
}
