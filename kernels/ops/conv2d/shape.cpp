#include "kernels/ops/conv2d/shape.h"

#include <numeric>

#include "core/errors.h"

namespace kernfit {
namespace {

void require_divisible(std::string_view key, std::int64_t channels, std::int64_t groups) {
  if (channels % groups != 0)
    throw input_error("key 'groups' is {}, which does not divide the {} channels of key '{}'", groups,
                      channels, key);
}

}  // namespace

std::vector<std::string> Conv2d::keys() {
  return Pitches::keys(
      window_keys({"n", "c", "k", "groups", "dtype", "accumulate", "output", "residual", "epilogue"}));
}

Conv2d Conv2d::parse(const WorkloadKeys& keys) {
  const std::int64_t channels = keys.integer("c");
  return {parse_window(keys),   keys.integer("n", 1), channels, keys.integer("k"), keys.integer("groups", 1),
          SumMath::parse(keys), Pitches::parse(keys)};
}

void Conv2d::validate_operands() const {
  require_range("n", n, 1, kMostElements);
  require_sizes({{"c", c}, {"k", k}, {"groups", groups}});
  require_ranges(*this);
  require_divisible("c", c, groups);
  require_divisible("k", k, groups);
  require_indexable("input", {n, h, w, c});
  require_indexable("weight tensor", {k, r, s, group_channels()});
}

void Conv2d::validate() const {
  validate_operands();
  require_fit(*this);
  math.require_room(reduction());
  require_indexable("output", {n, p(), q(), k});
}

std::string Conv2d::size_text() const {
  return fmt::format("n={},c={},h={},w={},k={},{},groups={}", n, c, h, w, k, window_text(*this), groups);
}

std::string Conv2d::text() const {
  return fmt::format("conv2d:{},{},layout=nhwc,epilogue={}", size_text(), math.type_text(),
                     math.epilogue.text());
}

std::string Conv2d::label() const {
  return fmt::format("{}x{}x{}x{} -> {} {}{} {}", n, c, h, w, k, window_label(*this),
                     groups > 1 ? fmt::format(" g{}", groups) : "", math.label());
}

Conv2d Conv2d::with_merged_pixels() const {
  const std::int64_t merged = std::gcd(std::gcd(stride_x, s), std::gcd(w, pad_left));
  if (groups > 1 || dilation_x > 1 || merged == 1 || pitches.input != 0) return *this;
  Conv2d wider = *this;
  wider.c *= merged;
  wider.w /= merged;
  wider.s /= merged;
  wider.stride_x /= merged;
  wider.pad_left /= merged;
  wider.pad_right /= merged;
  return wider;
}

}  // namespace kernfit
