#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace kernfit {

/// A value for each knob of a space.
using Point = std::vector<std::int64_t>;

/// Gives the same sequence for a seed on every platform, which the standard library's distributions do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }

  template <class Element>
  void shuffle(std::vector<Element>& elements) {
    for (std::size_t left = elements.size(); left > 1; --left)
      std::swap(elements[left - 1], elements[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace kernfit
