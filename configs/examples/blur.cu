// A 2D filter over an image with a border. blur.t1.json tunes the macros in lower case.

constexpr int kSide = 4096;
constexpr int kTaps = 9;
constexpr int kPitch = kSide + kTaps - 1;
constexpr int kColumns = block_x * tile_x;
constexpr int kRows = block_y * tile_y;

__constant__ float taps[kTaps * kTaps];

extern "C" __global__ void blur(float* __restrict__ output, const float* __restrict__ image) {
  const int left = blockIdx.x * kColumns;
  const int top = blockIdx.y * kRows;
  const auto pixel = [&](int y, int x) {
    return image[min(top + y, kPitch - 1) * kPitch + min(left + x, kPitch - 1)];
  };
#if use_shared
  __shared__ float patch[kRows + kTaps - 1][kColumns + kTaps - 1];
  for (int y = threadIdx.y; y < kRows + kTaps - 1; y += block_y) {
    for (int x = threadIdx.x; x < kColumns + kTaps - 1; x += block_x) patch[y][x] = pixel(y, x);
  }
  __syncthreads();
  const auto source = [&](int y, int x) { return patch[y][x]; };
#else
  const auto source = pixel;
#endif

  // A thread's rows are adjacent, so that each pixel that it loads serves several of them.
  const int first_row = threadIdx.y * tile_y;
  float sums[tile_y][tile_x] = {};
#pragma unroll unroll_taps
  for (int dx = 0; dx < kTaps; ++dx) {
#pragma unroll
    for (int y = 0; y < tile_y + kTaps - 1; ++y) {
#pragma unroll
      for (int x = 0; x < tile_x; ++x) {
        const float value = source(first_row + y, threadIdx.x + x * block_x + dx);
#pragma unroll
        for (int row = 0; row < tile_y; ++row) {
          if (y >= row && y < row + kTaps) sums[row][x] += value * taps[(y - row) * kTaps + dx];
        }
      }
    }
  }

#pragma unroll
  for (int y = 0; y < tile_y; ++y) {
#pragma unroll
    for (int x = 0; x < tile_x; ++x) {
      const int row = top + first_row + y;
      const int column = left + threadIdx.x + x * block_x;
      if (row < kSide && column < kSide) output[row * kSide + column] = sums[y][x];
    }
  }
}
