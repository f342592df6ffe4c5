// y += a * x. tune_saxpy.cpp tunes `threads` and `per_thread`.

extern "C" __global__ void saxpy(int count, float a, const float* __restrict__ x, float* __restrict__ y) {
#pragma unroll
  for (int step = 0; step < per_thread; ++step) {
    const int i = (blockIdx.x * per_thread + step) * threads + threadIdx.x;
    if (i < count) y[i] += a * x[i];
  }
}
