// The T1 reader and its expressions. Nothing here is compiled for a GPU.

#include <fmt/format.h>

#include <set>

#include "core/files.h"
#include "interop/t1/problem.h"
#include "interop/t1/recording.h"
#include "search/strategy.h"
#include "tests/support/expect.h"
#include "tests/support/json_edit.h"

namespace kernfit::test {
namespace {

std::string text_of(const python::Value& value) {
  if (value.if_text() != nullptr) return "'" + *value.if_text() + "'";
  if (value.if_list() == nullptr)
    return t1::macro_text(value.if_integer() != nullptr ? KnobValue(value.integer()) : value.number());
  std::vector<std::string> parts;
  for (const python::Value& element : value.list()) parts.push_back(text_of(element));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string evaluated(const std::string& text) {
  try {
    python::Fuel fuel(100000);
    return text_of(python::Expression(text, {}).evaluate({}, fuel));
  } catch (const python::Error& error) {
    return error.what();
  }
}

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(Expression, GivesWhatPythonGives) {
  const Cases cases = {{"[1] + [2 * i for i in range(1, 4)]", "[1, 2, 4, 6]"},
                       {"[i * j for i in (1, 2) for j in range(i, 4) if j != 2]", "[1, 3, 6]"},
                       {"list(range(10, 0, -4))", "[10, 6, 2]"},
                       {"-7 // 2, -7 % 2, 7 % -2, 7 / 2, 6 / 2, 7.5 // 2", "[-4, 1, -1, 3.5, 3.0, 3.0]"},
                       {"-2 ** 2, 2 ** 3 ** 2, 2 ** -1", "[-4, 512, 0.5]"},
                       {"1 < 2 < 2, 1 < 2 <= 2, 2 == 2.0, not 1 == 2", "[0, 1, 1, 1]"},
                       {"0 or 5, 2 and 3, 0 and 1 // 0, 1 if 0 else 2", "[5, 3, 0, 2]"},
                       {"1 + 2 << 3 | 1, 12 & 10 ^ 1, ~5", "[25, 9, -6]"},
                       {"3 in [1, 3], 3 not in range(3), 'a' != \"b\"", "[1, 1, 1]"},
                       {"min(3, 1, 2), max([4, 9]), sum(i for i in range(4)), math.ceil(7 / 2), round(2.5)",
                        "[1, 9, 6, 4, 2]"},
                       {"[0x10, 1_000, 1e2, True, 'x'][-5]", "16"}};
  for (const auto& [text, value] : cases) EXPECT_EQ(evaluated(text), value) << text;
}

TEST(Expression, SaysWhatIsWrong) {
  const Cases cases = {{"1 +", "column 4: expected a value"},
                       {"1 && 2", "write 'and'"},
                       {"1 % 0", "division by zero"},
                       {"__import__('os')", "unknown function"},
                       {"rnage(3)", "range"},
                       {"[1][1]", "outside"},
                       {"list(range(10**12))", "limit of 100000 steps"},
                       {"[0] * 2**62", "limit of 100000 steps"},
                       {"9**9**9", "too large"},
                       {std::string(5000, '(') + "1", "deeper than the limit"},
                       {std::string(5000, '-') + "1", "deeper than the limit"},
                       {std::string(100001, ' '), "at most 100000 characters"}};
  for (const auto& [text, message] : cases) EXPECT_THAT(evaluated(text), Mentions(message));
}

class T1 : public testing::Test {
 protected:
  T1() { write_file(folder.path() / "k.cu", "__constant__ int table[2];\n#pragma unroll b\n"); }

  [[nodiscard]] t1::Problem read() const {
    write_file(folder.path() / "p.json", json_text(json));
    return t1::read_problem(folder.path() / "p.json", t1::Need::Kernel);
  }

  [[nodiscard]] t1::Kernel kernel() const {
    std::optional<t1::Kernel> kernel = read().kernel;
    if (!kernel) throw std::logic_error("there is no kernel");
    return std::move(*kernel);
  }

  void set(std::string_view pointer, std::string_view value) { set_at(json, pointer, parse_json(value)); }

  void set_space(int parameters, const std::string& values, const std::vector<std::string>& conditions) {
    JsonArray listed;
    for (int i = 0; i < parameters; ++i)
      listed.push_back(JsonObject{{"Name", std::string(1, static_cast<char>('a' + i))}, {"Values", values}});
    json.at("ConfigurationSpace") = {{"TuningParameters", listed}, {"Conditions", to_json(conditions)}};
  }

  [[nodiscard]] std::string refusal() const {
    return error_of([&] { (void)read(); });
  }

  TemporaryFolder folder;
  Json json = parse_json(R"json({
    "ConfigurationSpace": {
      "TuningParameters": [{"Name": "a", "Type": "int", "Values": "[64, 32]", "Default": 64},
                           {"Name": "b", "Type": "int", "Values": "range(3)", "Default": 1}],
      "Conditions": [{"Expression": "a * b < 128", "Parameters": ["a", "b"]}]},
    "KernelSpecification": {
      "Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "LocalSize": {"X": "a"}, "GlobalSize": {"X": "1000 // a"},
      "Arguments": [{"Name": "out", "Type": "float", "MemoryType": "Vector", "Size": "2 * max(a)", "FillValue": 1}]}})json");
};

TEST_F(T1, NamesTheKeyAtFault) {
  const std::string condition = "/ConfigurationSpace/Conditions/0/Expression";
  const std::string spec = "/KernelSpecification/";
  const std::vector<std::array<std::string, 4>> cases = {
      {condition, R"("a * c < 9")", "Conditions[0].Expression", "unknown name 'c'"},
      {condition, R"("a % b == 0")", "Conditions[0].Expression", "at a=32 b=0: division by zero"},
      {condition, R"("a > 64")", "Conditions[0].Expression", "empties the space"},
      {"/ConfigurationSpace/Conditions/1", R"("a == 64 and b == 2")", "Conditions[1]",
       "that the conditions before it allow"},
      {"/ConfigurationSpace/TuningParameters/1/Values", R"("[1 // 0]")", "TuningParameters[1].Values",
       "division by zero"},
      {"/ConfigurationSpace/TuningParameters/1/Values", R"("[]")", "TuningParameters[1].Values", "no value"},
      {"/ConfigurationSpace/TuningParameters/1/Name", R"("a")", "TuningParameters[1].Name", "already"},
      {"/ConfigurationSpace/TuningParameters/1/Name", R"("b\n#include <x>")", "TuningParameters[1].Name",
       "macro's name"},
      {spec + "KernelFile", R"("gone.cu")", "KernelSpecification.KernelFile", "gone.cu"},
      {spec + "Language", R"("OpenCL")", "KernelSpecification.Language", "only CUDA"},
      {spec + "GlobalSize/X", R"("8 // b")", "GlobalSize.X", "division by zero"},
      {spec + "SharedMemroy", "8", "KernelSpecification", "did you mean SharedMemory"},
      {spec + "CompilerOptions", R"(["-ccbin=/bin/sh"])", "CompilerOptions[0]", "not among"},
      {spec + "CompilerOptions", R"(["-std=c++11;id"])", "CompilerOptions[0]", "not among"},
      {spec + "CompilerOptions", R"(["-Xptxas", "-o=x"])", "CompilerOptions[1]", "not among"},
      {spec + "Arguments/0/Size", R"("a")", "Arguments[0].Size", "max(name)"},
      {spec + "Arguments/0/Type", R"("flaot")", "Arguments[0].Type", "float"},
      {spec + "Arguments/1", R"({"Type": "uint8", "MemoryType": "Scalar", "FillValue": 256})",
       "Arguments[1].FillValue", "u8"},
      {spec + "Arguments/1",
       R"({"Type": "int8", "MemoryType": "Vector", "Size": 1, "FillType": "BinaryRaw", "DataSource": "k.cu"})",
       "Arguments[1].DataSource", "take 1"},
      {spec + "ReferenceArguments", R"([{"TargetName": "uot"}])", "ReferenceArguments[0].TargetName", "out"}};
  const Json good = json;
  EXPECT_EQ(refusal(), "no error");
  for (const auto& [pointer, value, key, cause] : cases) {
    json = good;
    set(pointer, value);
    EXPECT_THAT(refusal(), Mentions("p.json", key, cause));
  }
}

TEST_F(T1, OneConditionMayGuardAnother) {
  set("/ConfigurationSpace/Conditions", R"(["a % b == 0", "b > 0"])");
  set("/KernelSpecification/GlobalSize/X", R"("8 // b")");
  EXPECT_EQ(refusal(), "no error");
}

TEST_F(T1, ReadsFilesAsPeopleSaveThem) {
  set("/KernelSpecification/LocalSize", R"({"X": "a", "Y": "2"})");
  const std::string id = read().id;
  set("/KernelSpecification/LocalSize", R"({"y": "2", "x": "a"})");
  std::string text = json_text(json);
  text.replace(text.find("KernelName"), 10, "kernelname");
  text.insert(text.size() - 1, ", // the end\r\n");
  write_file(folder.path() / "p.json", "\xEF\xBB\xBF\r\n" + text + "\r\n\r\n");
  EXPECT_EQ(t1::read_problem(folder.path() / "p.json", t1::Need::Kernel).id, id);
}

TEST_F(T1, AChangeToAHeaderMakesANewProblem) {
  write_file(folder.path() / "k.cu", "#include \"k.h\"\n");
  write_file(folder.path() / "k.h", "int x;");
  const std::string id = read().id;
  write_file(folder.path() / "k.h", "int y;");
  EXPECT_NE(read().id, id);
}

TEST_F(T1, GridsFollowEachToolsConvention) {
  const Point point = {64, 2};
  set("/KernelSpecification/GlobalSize/X", R"("1000")");
  EXPECT_EQ(kernel().sizes.at(point).grid, (Dim3{1000, 1, 1}));
  set("/KernelSpecification/GlobalSizeType", R"("OpenCL")");
  EXPECT_EQ(kernel().sizes.at(point).grid, (Dim3{16, 1, 1}));
  set("/KernelSpecification/ProblemSize", "[4097, 7]");
  set("/KernelSpecification/GridDivX", R"(["a", "b + 2"])");
  EXPECT_EQ(kernel().sizes.at(point).grid, (Dim3{17, 7, 1}));
}

TEST_F(T1, ValuesReachTheSourceAsTheyWereTyped) {
  set("/ConfigurationSpace/TuningParameters/2",
      R"({"Name": "t", "Type": "string", "Values": "['float2', 'unsigned int']", "Default": "unsigned int"})");
  set("/ConfigurationSpace/TuningParameters/3",
      R"({"Name": "x", "Type": "float", "Values": "[0.1, 2]", "Default": 2})");
  EXPECT_EQ(kernel().source.under(read().space.default_config().value_or(Config())),
            "#define a 64\n#define b 1\n#define t unsigned int\n#define x 2.0\n#line 1\n__constant__ int "
            "table[2];\n#pragma unroll 1\n");
}

TEST_F(T1, ABudgetMayBeAFractionOfTheValidConfigs) {
  set("/Budget",
      R"([{"Type": "ConfigurationFraction", "BudgetValue": 0.4}, {"Type": "TuningDuration", "BudgetValue": 9}])");
  EXPECT_EQ(read().trials, 2);
  EXPECT_EQ(read().seconds, 9);
}

TEST_F(T1, FindsTheFewValidPointsAmongATrillion) {
  set_space(12, "range(1, 11)", {"a + b + c + d + e + f + g + h + i + j + k + l >= 119", "a < 10 or l < 10"});
  const auto search = make_strategy(StrategyKind::Bayes, {read().space.space()}, 0);
  std::set<std::string> found;
  while (const std::optional<Config> config = search->propose())
    found.insert(fmt::format("{} {}", t1::macro_text(config->at("a")), t1::macro_text(config->at("l"))));
  EXPECT_THAT(found, testing::ElementsAre("10 9", "9 10"));
}

TEST_F(T1, NamesTheConditionThatEmptiesATrillionPoints) {
  set_space(12, "range(1, 11)", {"a * b * c * d > 500", "e < f < g", "a * b * c * d * g <= 1000", "h != i"});
  EXPECT_THAT(refusal(),
              Mentions("Conditions[2]", "holds for no config that the conditions before it allow"));
}

std::string random_expression(Random& random, int depth) {
  const auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random.below(choices.size())];
  };
  if (depth == 0) return pick({"a", "b", "c", "a", "b", "c", "2", "-3", "0", "1.5"});
  const std::string left = random_expression(random, depth - 1);
  const std::string right =
      random_expression(random, static_cast<int>(random.below(static_cast<std::size_t>(depth))));
  const std::string op = pick({"+",   "-",  "*",   "//",  "%",         "/",  "<",      "<=",  "==",   "!=",
                               "and", "or", "min", "max", "if b else", "in", "not in", "abs", "ceil", "int"});
  if (op.ends_with(" in") || op == "in") return fmt::format("({} {} [{}, 1])", left, op, right);
  if (op == "abs" || op == "ceil" || op == "int") return fmt::format("{}({})", op, left);
  return op.starts_with('m') ? fmt::format("{}({}, {})", op, left, right)
                             : fmt::format("({} {} {})", left, op, right);
}

TEST_F(T1, TheSolverAgreesWithBruteForce) {
  Random random(5);
  const std::vector<std::string> names = {"a", "b", "c"};
  int compared = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string text = random_expression(random, 3);
    const python::Expression expression(text, names);
    std::int64_t valid = 0;
    bool fails = false;
    for (std::int64_t i = 0; i < 216; ++i) {
      python::Fuel fuel(1000);
      const std::array<python::Value, 3> values = {i % 6 - 2, i / 6 % 6 - 2, i / 36 - 2};
      fails = fails || error_of<python::Error>([&] {
                         valid += expression.evaluate(values, fuel).is_true() ? 1 : 0;
                       }) != "no error";
    }
    set_space(3, "range(-2, 4)", {text});
    const t1::Entry root(json, "p.json");
    if (fails || valid == 0) {
      EXPECT_THAT(error_of([&] { t1::ConfigSpace{root}; }), Mentions(fails ? "division by zero" : "empties"))
          << text;
      continue;
    }
    const auto search = make_strategy(StrategyKind::Exhaustive, {t1::ConfigSpace(root).space()}, 0);
    while (search->propose()) --valid;
    EXPECT_EQ(valid, 0) << text;
    ++compared;
  }
  EXPECT_GT(compared, 100);
}

TEST_F(T1, ARecordingAnswersWithTimesAndFailures) {
  write_file(folder.path() / "r.json", R"({"metadata": {"timeunit": "miliseconds"}, "results": [
    {"configuration": {"a": 32, "b": 0}, "invalidity": "correct", "measurements": [{"name": "time", "value": 1.5, "unit": ""}]},
    {"configuration": {"a": 32, "b": 1}, "invalidity": "correct", "times": {"runtimes": [1, 3]}},
    {"configuration": {"a": 32, "b": 2}, "invalidity": "compile", "measurements": [{"name": "time", "value": NaN}]},
    {"configuration": {"a": 64, "b": 0}, "invalidity": "correct", "measurements": [{"name": "time", "value": "RuntimeFailedConfig"}]}]})");
  const t1::Recording recording(folder.path() / "r.json", read().space.space());
  EXPECT_EQ(std::get<Measurement>(recording.look_up({{"a", 32}, {"b", 0}})).time_us, 1500);
  EXPECT_EQ(std::get<Measurement>(recording.look_up({{"a", 32}, {"b", 1}})).time_us, 2000);
  EXPECT_EQ(std::get<Rejection>(recording.look_up({{"a", 32}, {"b", 2}})).verdict(), Verdict::CompileError);
  EXPECT_EQ(std::get<Rejection>(recording.look_up({{"a", 64}, {"b", 0}})).verdict(), Verdict::DeviceFault);
  EXPECT_EQ(std::get<Rejection>(recording.look_up({{"a", 64}, {"b", 1}})).verdict(), Verdict::Constraint);

  write_file(folder.path() / "r.json", "\x1f\x8b\x08");
  EXPECT_THAT(error_of([&] { t1::Recording(folder.path() / "r.json", read().space.space()); }),
              Mentions("truncated gzip"));
}

}  // namespace
}  // namespace kernfit::test
