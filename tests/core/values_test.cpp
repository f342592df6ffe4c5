#include "core/files.h"
#include "core/hash.h"
#include "core/json.h"
#include "core/text.h"
#include "core/typing.h"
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

TEST(TextFiles, KeepLatin1AndNulBytes) {
  const std::string bytes("// caf\xE9 \0\0 \xFF\n", 13);
  EXPECT_EQ(plain_text(bytes), bytes);
}

TEST(TextFiles, StreamInLinesThoughABlockEndsWithinACharacterOrALineEnd) {
  const Workspace folder;
  // A line has 10 bytes, so over five blocks of 2^16 one ends after each of its units.
  std::string saved = "\xFF\xFE";
  for (int i = 0; i < 40000; ++i) saved.append("a\0\x3D\xD8\x00\xDE\r\0\n\0", 10);
  int lines = 0;
  read_lines(folder.write("lines", saved + std::string("z\0", 2)), 1 << 20, [&](std::string_view line) {
    EXPECT_EQ(line, ++lines <= 40000 ? "a😀\n" : "z");
    return !HasFailure();
  });
  EXPECT_EQ(lines, 40001);
  EXPECT_THAT(error_of([] { read_lines("/dev/zero", 1 << 20, [](std::string_view) { return true; }); }),
              Mentions("longer than the limit of 1 MiB"));
}

TEST(PastedText, GetsAsciiPunctuationAndKeepsItsLetters) {
  const std::string spaces = "\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000\u200b\u200e\u2060\ufeff";
  EXPECT_EQ(plain_typing(spaces), std::string(8, ' '));
  EXPECT_EQ(trim(spaces + "à b à" + spaces), "à b à");
  EXPECT_EQ(plain_typing("\u2010\u2011\u2013\u2212 ‘’ “”„ 2×3，：＝ \u2014 →"),
            "---- '' \"\"\" 2x3,:= -- ->");
  EXPECT_EQ(plain_typing("板éßс½\xFF\xE2\x80?"), "板éßс½\xFF\xE2\x80?");
}

TEST(PastedText, StaysAsItIsInStringsAndComments) {
  for (const char* valid :
       {R"({"a\"“": "–", /* it's “ */ "b": "×"} // ”)", "a = '''“'''' # it's “\nb = '\\' # “\n"})
    EXPECT_EQ(plain_syntax(valid), valid);
  EXPECT_EQ(plain_syntax("a\u00a0= [„é–\\\"“, ‘“’, \u22121, \"×\"]"), "a = [\"é–\\\"\", '“', -1, \"×\"]");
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

TEST(JsonText, KeepsTheLayoutThatStoredDigestsWereMadeFrom) {
  const JsonArray numbers{30.0, -0.0, 1e-5, 1e16, 5e-324, 0.1F, INT64_MIN, NAN, -INFINITY};
  EXPECT_EQ(json_text(numbers),
            "[30, -0, 1e-05, 1e+16, 5e-324, 0.10000000149011612, -9223372036854775808, null, null]");
  EXPECT_EQ(json_text(JsonObject{{"", ""}, {"1E0,:#'", JsonArray{true, JsonObject{}, "\x1b\n/\\", "\xE9"}}}),
            R"({"": "", "1E0,:#'": [true, {}, "\u001b\n/\\", "�"]})");
}

TEST(Digest, TellsWhereOnePartEnds) { EXPECT_NE(digest({"ab", "c"}), digest({"a", "bc"})); }

TEST(PlanJson, KeepsItsStoredFormAndIgnoresALaterReleasesKeys) {
  const std::string stored =
      R"({"buffers": [{"name": "x", "role": "output", "dtype": "f16", "shape": [2], "starts_as": "y"}], )"
      R"("launches": [{"kernel": "k", "grid": [1, 2, 3], "block": [4, 5, 6], "dynamic_shared": 7, )"
      R"("arguments": [{"scalar": "s"}], "starts_early": true}], )"
      R"("scalars": [{"name": "s", "dtype": "i32", "value": 8}]})";
  Json json = parse_json(stored);
  json.at("scalars").at(0).as_object()["later"] = 1;
  EXPECT_EQ(json_text(to_json(plan_from_json(json))), stored);
  json.at("launches").at(0).as_object().erase("dynamic_shared");
  EXPECT_THAT(error_of<std::invalid_argument>([&] { plan_from_json(json); }),
              Mentions("no 'dynamic_shared'"));
}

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
