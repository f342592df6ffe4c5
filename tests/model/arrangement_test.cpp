#include "model/graph/arrangement.h"

#include <numeric>

#include "core/arithmetic.h"
#include "tests/support/expect.h"
#include "tests/support/random_workloads.h"

namespace kernfit::test {
namespace {

HostTensor counting(std::int64_t elements) {
  HostTensor tensor{DType::I32, {elements}};
  for (std::int64_t i = 0; i < elements; ++i) tensor.append(static_cast<double>(i));
  return tensor;
}

/// A reshape, or a transpose that may also slice.
Tensor random_movement(const Shape& input, Dice& dice) {
  Shape shape;
  if (dice.between(0, 1) == 0) {
    for (std::int64_t left = product(input); left > 1 || shape.empty();) {
      const std::int64_t size = shape.size() == 4 ? left : std::gcd(left, std::int64_t{dice.between(1, 12)});
      shape.push_back(size);
      left /= size;
    }
    return {.shape = shape, .reshaped = true};
  }
  Selection selection = Selection::whole(input.size());
  for (int axis = 1; axis < std::ssize(input); ++axis)
    std::swap(selection.axes[axis], selection.axes[dice.between(0, axis)]);
  for (auto& [along, step] : selection.axes) {
    const int size = static_cast<int>(input[along]);
    const bool sliced = dice.between(0, 7) == 0;
    const std::int64_t start = selection.start[along] = sliced ? dice.between(0, size - 1) : 0;
    if (sliced) step = dice.one_of<std::int64_t>({1, 2, -1});
    shape.push_back(step < 0 ? start + 1 : ceil_div(size - start, step));
  }
  return {.shape = shape, .selection = selection};
}

TEST(Arrangement, FollowsEveryElementThroughRandomMovements) {
  Dice dice(5);
  int without_strides = 0;
  for (int round = 0; round < 500; ++round) {
    const HostTensor buffer = counting(144);
    HostTensor moved = buffer;
    std::optional<Arrangement> arrangement = Arrangement::stored(buffer.shape, {});
    for (int step = 0; step < 6; ++step) {
      const Tensor next = random_movement(moved.shape, dice);
      arrangement = arrangement->after(next, moved.shape);
      if (!arrangement) break;
      moved = gather(moved, next.view_from(Strided::dense(moved.shape)).value_or(Strided{}));
      ASSERT_EQ(gather(buffer, arrangement->view).numbers(), moved.numbers()) << round;
      without_strides += arrangement->view.reshaped(moved.shape) ? 0 : 1;
    }
  }
  EXPECT_GT(without_strides, 50);
}

TEST(Arrangement, RowsKeepTheirOrderWhenTheirLengthChanges) {
  const Arrangement swapped = Arrangement::stored({2, 3, 4}, {1, 0, 2});
  EXPECT_TRUE(swapped.only_reorders_rows(24, 4));
  EXPECT_TRUE(swapped.only_reorders_rows(24, 2));
  EXPECT_FALSE(swapped.only_reorders_rows(24, 12));
  EXPECT_FALSE(swapped.only_reorders_rows(48, 4));
  EXPECT_THAT(gather(counting(12), swapped.with_rows(2, 1).view).numbers(),
              testing::ElementsAre(0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11));
}

}  // namespace
}  // namespace kernfit::test
