#include "tuner/tune/peak_rates.h"

#include <gtest/gtest.h>

#include "core/target_catalog.h"

namespace kernfit {
namespace {

TEST(PeakRates, ReplaceWhatWasAssumedOfAJetson) {
  // An AGX Orin that is taken for a Nano, at 600 MHz.
  const Target board =
      PeakRates{180000, 600.0 * 8 * 128, 600.0 * 8 * 2048}.applied_to(find_target("jetson-orin-nano"));
  EXPECT_EQ(board.bandwidth_mb_s, 180000);
  EXPECT_EQ(board.clock_mhz, 600);
  EXPECT_EQ(board.tensor_lanes, 2048);
}

TEST(PeakRates, OnlyRaiseThoseOfAKnownCard) {
  const Target nominal = find_target("t4");
  const Target board = PeakRates{1e6, 1, 1}.applied_to(nominal);
  EXPECT_EQ(board.bandwidth_mb_s, 1000000);
  EXPECT_EQ(board.clock_mhz, nominal.clock_mhz);
  EXPECT_EQ(board.tensor_lanes, nominal.tensor_lanes);
}

}  // namespace
}  // namespace kernfit
