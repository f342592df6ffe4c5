#include "core/text.h"
#include "tests/support/verify_fixture.h"
#include "verify/project/nvcc_flags.h"

namespace kernfit::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Projects = Verify;

TEST(NvccFlags, EachSpellingOfAFlagMeansTheSame) {
  const BuildFlags flags = typed_nvcc_flags(
      "-DA=1 -I inc -std=c++20 -rdc=true -maxrregcount=32 --extended-lambda -gencode "
      "arch=compute_80,code=[sm_80,compute_80]");
  EXPECT_THAT(flags.preprocessor, ElementsAre("-DA=1", "-Iinc", "--std=c++20"));
  EXPECT_THAT(flags.assembler, ElementsAre("--maxrregcount=32"));
  EXPECT_THAT(flags.front_end, ElementsAre("--extended-lambda"));
  EXPECT_EQ(flags.gencodes.size(), 2);
  EXPECT_TRUE(flags.relocatable);
  EXPECT_EQ(flags, typed_nvcc_flags(
                       "--define-macro A -Xcompiler=-fPIC,-Iinc --std c++20 -dc --maxrregcount 32 -O3 -Wall "
                       "--expt-extended-lambda -arch sm_80 -o k.o"));
  EXPECT_THAT(typed_nvcc_flags(R"('-DS="a b"' -D'F(x)=x')").preprocessor,
              ElementsAre(R"(-DS="a b")", "-DF(x)=x"));
}

TEST(NvccFlags, WhatWouldRunAProgramOrIsUnknownIsRefused) {
  for (const auto& [text, cause] :
       std::vector<std::pair<std::string, std::string>>{{"-ccbin g++", "would run a program"},
                                                        {"--run", "would run a program"},
                                                        {"-Xcompiler -fplugin=a.so", "would run a program"},
                                                        {"-Xcompiler=-O2,-B/opt", "would run a program"},
                                                        {"-DA=$(true)", "would run a program"},
                                                        {"'-maxrregcount=3;true'", "cannot be"},
                                                        {"-Xptxas -o=file", "not known"},
                                                        {"--colour", "not known"},
                                                        {"-arch=sm80", "no architecture"},
                                                        {"-gencode", "needs a value"}}) {
    EXPECT_THAT([text = text] { typed_nvcc_flags(text); },
                testing::ThrowsMessage<InputError>(Mentions(cause)))
        << text;
  }
}

TEST_F(Projects, TheBuildsFlagsChangeTheCode) {
  EXPECT_THAT(findings(hungry_kernel(""), "--target t4 --block 1024 --nvcc-flags=-maxrregcount=64"),
              IsEmpty());
  const std::string parent =
      "__global__ void child(int* x) { x[threadIdx.x] = 1; }\n__global__ void k(int* x) { child<<<1, "
      "32>>>(x); }";
  EXPECT_THAT(findings(parent, "--target a100 --kernel k --block 1 --nvcc-flags=-rdc=true"), IsEmpty());
  const std::string debug =
      "#ifndef __CUDACC_DEBUG__\n#error not for debugging\n#endif\n__global__ void k() {}";
  EXPECT_THAT(findings(debug, "--target jetson-nano --nvcc-flags=-G"), IsEmpty());
}

TEST_F(Projects, ACompilationDatabaseIsReadAndNeverRun) {
  shell("mkdir build 'my include'");
  here.write("my include/tile.h", "constexpr int kThreads = SIDE * SIDE;");
  here.write("a.cu",
             "#include <tile.h>\n__global__ void a(float* x) { x[threadIdx.x] = 1; }\nvoid run(float* x) { "
             "a<<<1, kThreads>>>(x); }");
  here.write("b.cpp",
             "__global__ void b(float* x) { __shared__ float s[__CUDA_ARCH__ + 0]; s[threadIdx.x] = *x; "
             "__syncthreads(); *x = s[1]; }");
  here.write("build/includes.rsp", "-I\"../my include\"\n");
  here.write("build/compile_commands.json",
             "\xEF\xBB\xBF"
             R"([
    {"directory": ".", "file": "../a.cu", "command": "touch ran -ccbin=touch -DSIDE=32 --options-file includes.rsp -arch=sm_80 --odd -c ../a.cu"},
    {"directory": "..", "file": "b.cpp", "arguments": ["nvcc", "-x", "cu", "--generate-code=arch=compute_75,code=[compute_75]"]},
    {"directory": ".", "file": "absent.cpp", "command": "c++ -c absent.cpp"}])");
  const Finished finished = run("build/compile_commands.json", "--target a100,t4 --json");
  EXPECT_EQ(finished.status, 1);
  const Json results = finished.json().at("results");
  EXPECT_THAT(mapped(results.as_array(), [](const Json& row) { return text_at(row, "verdict"); }),
              ElementsAre("valid", "unsupported", "valid", "valid"));
  EXPECT_THAT(json_text(results.at(0).at("unchecked")), Mentions("--odd"));
  EXPECT_EQ(results.at(2).at("image"), "compute_75");
  EXPECT_EQ(results.at(2).at("resources").at("static_shared"), 750 * 4);
  EXPECT_FALSE(std::filesystem::exists(here.path("ran")) || std::filesystem::exists(here.path("build/ran")));

  // The cache must notice a header.
  here.write("my include/tile.h", "#error changed");
  EXPECT_THAT(run("build/compile_commands.json", "--target a100").out, Mentions("compile_error", "changed"));
}

TEST_F(Projects, ABadDatabaseIsRefusedByEntry) {
  here.write("loop.rsp", "@loop.rsp");
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"[", "is not JSON"},
           {"[\n\n}", ".json:3: this is not JSON"},
           {"[ // none\n]", "compiles no CUDA source"},
           {"{}", "no compilation database"},
           {"[]", "compiles no CUDA source"},
           {R"([{"file": "a.cu"}])", "entry 1: it has no 'directory'"},
           {R"([{"directory": ".", "file": "a.cu", "command": "nvcc @loop.rsp"}])", "may name itself"},
           {R"([{"directory": ".", "file": "a.cu", "command": "nvcc"}])", "cannot read"}}) {
    here.write("commands.json", text);
    const Finished finished = run("commands.json", "--target t4");
    EXPECT_EQ(finished.status, 2) << text;
    EXPECT_THAT(finished.err, Mentions(cause));
  }
}

TEST_F(Projects, SarifHasEachFindingAtItsLineAndReplacesOnlyItself) {
  here.write("a b.cu", "\n__global__ void k(float* x) { x[threadIdx.x] *= 2; }");
  const Command words = {"verify", "a b.cu", "--target", "t4",    "--block", "32",
                         "--grid", "2",      "--shared", "50000", "--sarif"};
  const auto to = [&](const char* file) {
    Command all = words;
    all.emplace_back(file);
    return here.run(all).status;
  };
  EXPECT_EQ(to("out.sarif"), 1);
  EXPECT_EQ(to("out.sarif"), 1);
  EXPECT_EQ(to("a b.cu"), 2);
  const Json results = parse_json(read_text_file(here.path("out.sarif"))).at_pointer("/runs/0/results");
  EXPECT_EQ(results.at(0).at("ruleId"), "missing_bind");
  EXPECT_EQ(results.at(0).at("level"), "error");
  EXPECT_EQ(json_text(results.at_pointer("/0/locations/0/physicalLocation")),
            R"({"artifactLocation": {"uri": "a%20b.cu"}, "region": {"startLine": 2}})");
  EXPECT_EQ(results.at(1).at("level"), "warning");
}

}  // namespace
}  // namespace kernfit::test
