#pragma once

#include <random>
#include <string>
#include <vector>

namespace kernfit::test {

/// Draws in braces have a fixed order, so a seed means the same with every compiler.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  int between(int least, int most) {
    return least + static_cast<int>(random_() % static_cast<unsigned>(most - least + 1));
  }

  template <class Value>
  Value one_of(const std::vector<Value>& values) {
    return values[random_() % values.size()];
  }

 private:
  std::mt19937_64 random_;
};

/// A workload of odd sizes that is likely to suit the family. It may be invalid, or throw InputError. `large`
/// ones are for a GPU. For a chain, `kind` is such as producer_chain. With scaled_ in front, it has 8-bit
/// tensors.
std::string random_workload(const std::string& kind, const std::string& family, bool large, Dice& dice);

}  // namespace kernfit::test
