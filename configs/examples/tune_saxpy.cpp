// Usage: tune_saxpy saxpy.cu [TARGET]. With a target that is not the local GPU, times are predicted.

#include <iostream>
#include <numeric>

#include "kernfit/user_kernel.h"

int main(int count, char** arguments) try {
  std::vector<float> x(1'000'000);
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<float> expected = x;
  for (float& value : expected) value = 1 + 2 * value;

  kernfit::UserKernel kernel(count > 1 ? arguments[1] : "saxpy.cu", "saxpy");
  kernel.parameter("threads", {64, 128, 256, 512, 1024, 2048}).parameter("per_thread", {1, 2, 4, 8, 16});
  kernel.condition("threads * per_thread <= 8192");
  kernel.block("threads").grid("ceil(1000000 / (threads * per_thread))");
  kernel.scalar("count", 1'000'000).scalar("a", 2.0F).input("x", x);
  kernel.output("y", std::vector(x.size(), 1.0F)).expect("y", expected);
  const kernfit::Tuned tuned = kernel.tune({.trials = 12, .target = count > 2 ? arguments[2] : ""});

  if (tuned.cause) std::cerr << tuned.cause->message << '\n';
  if (!tuned.best) return 1;
  std::cout << kernfit::to_string(*tuned.best) << ": " << tuned.time_us << " us, " << to_string(tuned.mode)
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
