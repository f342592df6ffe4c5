#include <cmath>

#include "core/host_tensor.h"
#include "core/npy.h"
#include "core/strided.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"
#include "tests/support/random_workloads.h"

namespace kernfit::test {
namespace {

using namespace std::string_literals;

HostTensor counting(const Strided::Sizes& shape) {
  HostTensor tensor{DType::I32, shape};
  for (std::int64_t i = 0; i < tensor.elements(); ++i) tensor.append(static_cast<double>(i));
  return tensor;
}

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(Elements, EveryHalfReadsBackAndLargeValuesBecomeInfinite) {
  for (const DType dtype : {DType::F16, DType::Bf16}) {
    for (unsigned bits = 0; bits < 0x10000; ++bits) {
      HostTensor pair{dtype, {2}, {static_cast<char>(bits), static_cast<char>(bits >> 8)}};
      pair.append(pair.at(0));
      ASSERT_TRUE(std::isnan(pair.at(0)) ? std::isnan(pair.at(1))
                                         : pair.bytes.substr(0, 2) == pair.bytes.substr(2))
          << bits;
    }
  }
  HostTensor large{DType::F16};
  for (const double value : {65519.0, 65520.0, -1e30}) large.append(value);
  EXPECT_EQ(large.at(0), 65504);
  EXPECT_EQ(large.at(1), INFINITY);
  EXPECT_EQ(large.at(2), -INFINITY);
}

TEST(Elements, ADoubleIsRoundedOnceToTheNearestEvenHalf) {
  for (const auto& [dtype, infinity] : {std::pair{DType::F16, 0x7c00}, {DType::Bf16, 0x7f80}}) {
    for (std::uint16_t low = 0; low + 1 < infinity; ++low) {
      const double tie = (double{float16_value(dtype, low)} + float16_value(dtype, low + 1)) / 2;
      ASSERT_EQ(float16_bits(dtype, tie), low + low % 2);
      ASSERT_EQ(float16_bits(dtype, std::nextafter(tie, 0.0)), low);
      ASSERT_EQ(float16_bits(dtype, -std::nextafter(tie, 1e300)), 0x8000 + low + 1);
    }
    EXPECT_EQ(float16_bits(dtype, 1e300), infinity);
    EXPECT_EQ(float16_bits(dtype, INFINITY), infinity);
    EXPECT_EQ(float16_bits(dtype, -1e-300), 0x8000);
  }
}

TEST(StridedView, AReshapeThatSucceedsKeepsTheElementsInOrder) {
  Dice dice(1);
  const std::vector<Strided::Sizes> shapes = {{24},         {2, 12},    {4, 6},       {6, 4}, {2, 3, 4},
                                              {4, 1, 3, 2}, {1, 24, 1}, {2, 2, 2, 3}, {3, 8}};
  int views = 0;
  for (int i = 0; i < 2000; ++i) {
    const HostTensor source = counting(dice.one_of(shapes));
    Strided view = Strided::dense(source.shape);
    const auto axis = static_cast<std::size_t>(dice.between(0, static_cast<int>(view.shape.size()) - 1));
    std::swap(view.shape[0], view.shape[axis]);
    std::swap(view.strides[0], view.strides[axis]);
    const std::optional<Strided> reshaped = view.reshaped(dice.one_of(shapes));
    ASSERT_TRUE(reshaped || !view.is_dense());
    if (!reshaped) continue;
    views += view.is_dense() ? 0 : 1;
    ASSERT_EQ(gather(source, *reshaped).bytes, gather(source, view).bytes);
  }
  EXPECT_GT(views, 100);
}

TEST(Npy, EitherByteOrderAndOrderOfAxesReadAlike) {
  const Workspace folder;
  const HostTensor expected = counting({2, 3}).as(DType::I16);
  write_npy(folder.path("ours.npy"), expected);
  folder.write("other.npy", npy(R"({"descr": ">i2", "fortran_order": True, "shape": (2L, 3L)})",
                                "\0\0\0\3\0\1\0\4\0\2\0\5"s));
  for (const char* name : {"ours.npy", "other.npy"}) {
    const HostTensor read = read_npy(folder.path(name));
    EXPECT_EQ(read.type_text(), "i16 [2, 3]");
    EXPECT_EQ(read.bytes, expected.bytes);
  }
}

TEST(Npy, ABadFileSaysWhatIsWrong) {
  const Workspace folder;
  const auto error = [&](const std::string& bytes) {
    return error_of([&] { read_npy(folder.write("x.npy", bytes)); });
  };
  EXPECT_THAT(error(""), Mentions("x.npy", "not a .npy"));
  EXPECT_THAT(error("PK\3\4"), Mentions(".npz"));
  EXPECT_THAT(error(npy("{'descr': '<f4', 'shape': (9,), }", "").substr(0, 20)), Mentions("cut off"));
  EXPECT_THAT(error(npy("{'descr': '<f4', 'shape': (99999999999, 99999999999), }", "1234")),
              Mentions("4 bytes"));
  EXPECT_THAT(error(npy("{'descr': '|O', 'shape': (1,), }", "1234")), Mentions("'|O'"));
  EXPECT_THAT(error(npy("{'descr': '<f4', 'shape': (-1,), }", "")), Mentions("no valid shape"));
}

}  // namespace
}  // namespace kernfit::test
