#include "core/files.h"
#include "core/hash.h"
#include "core/json.h"
#include "core/text.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

TEST(TextFiles, ReadAlikeHoweverTheyWereSaved) {
  using namespace std::string_literals;
  const Workspace folder;
  for (const std::string& saved : {"a\nb\n"s, "\xEF\xBB\xBF"s + "a\r\nb\r\n", "a\rb\r"s,
                                   "\xFF\xFE"s + "a\0\r\0\n\0b\0\n\0"s, "\xFE\xFF\0a\0\n\0b\0\n"s}) {
    EXPECT_EQ(read_text_file(folder.write("é x.txt", saved)), "a\nb\n");
  }
}

TEST(TextFiles, PastTheLimitAreRefusedEvenWithoutASize) {
  EXPECT_THAT(error_of([] { read_text_file("/dev/zero"); }), Mentions("larger than the limit of 4 MiB"));
}

TEST(Suggest, GivesTheNearestNamesOrElseAll) {
  EXPECT_EQ(suggest("strid", {"pad", "stride"}), "did you mean stride?");
  EXPECT_EQ(suggest("zzz", {"pad", "stride"}), "choose from pad, stride");
}

TEST(Printable, EscapesWhatWouldDriveATerminal) { EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a"); }

TEST(JsonText, HasPlainNumbersAndValidUtf8) {
  EXPECT_EQ(json_text(JsonObject{{"time", 6.1}, {"name", "\xff\"é"}}), R"({"time": 6.1, "name": "�\"é"})");
}

TEST(Digest, TellsWhereOnePartEnds) { EXPECT_NE(digest({"ab", "c"}), digest({"a", "bc"})); }

TEST(PlanJson, ReadsBack) {
  const Plan plan{{{"x", BufferRole::Input, DType::Bf16, {2, 3}},
                   packed_buffer("p", DType::F16, {"x", {6}, {{0, 2, 4}, {0, 1, 2}}})},
                  {{"kernel", {4, 5, 6}, {32, 2, 1}, 128, {"p", "x"}}}};
  const Plan read = plan_from_json(parse_json(json_text(to_json(plan))));
  EXPECT_EQ(to_json(read), to_json(plan));
  EXPECT_EQ(read.bytes(), 28);
}

}  // namespace
}  // namespace kernfit::test
