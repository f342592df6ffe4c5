#include "tests/support/verify_fixture.h"

#include <set>

#include "core/target_catalog.h"
#include "core/text.h"
#include "measure/compile/compiler.h"

namespace kernfit::test {

Finished Verify::run(const std::string& file, const std::string& flags) const {
  Command words = {"verify", file};
  for (const std::string_view word : split_words(flags)) words.emplace_back(word);
  return here.run(words);
}

Json Verify::result(const std::string& source, const std::string& flags) const {
  here.write("k.cu", source);
  const Finished finished = run("k.cu", flags + " --json");
  if (finished.out.empty()) throw std::runtime_error(finished.err);
  return finished.json().at("results").at(0);
}

std::vector<std::string> Verify::findings(const std::string& source, const std::string& flags) const {
  std::vector<std::string> texts;
  for (const Finding& finding : findings_from_json(result(source, flags).at("findings"))) {
    std::string text(to_string(finding.verdict));
    if (finding.resource) text += " " + std::string(to_string(*finding.resource));
    if (!finding.subject.empty()) text += " " + finding.subject + ":" + std::to_string(finding.line);
    texts.push_back(text);
  }
  return texts;
}

void Verify::compile(const std::string& source, const char* target, const std::string& name) const {
  const Target board = find_target(target);
  Compiler compiler(choose_toolchain(find_toolchains(toolchain_search()), board), std::chrono::minutes(1));
  const auto output = std::get<CompilerOutput>(compiler.compile(
      {.source = source, .options = {"-arch=sm_" + std::to_string(board.arch)}, .wants_ptx = true}));
  ASSERT_TRUE(output.compiled) << output.log;
  here.write(name, name.ends_with(".ptx") ? output.ptx : output.cubin);
}

Json Verify::expect_marked_lines(const std::string& source, const std::string& flags) const {
  std::set<std::string> expected;
  int number = 0;
  for (const std::string_view line : split(source, '\n')) {
    ++number;
    if (contains(line, "  // ")) expected.insert(fmt::format("{}: {}", number, between(line, "  // ", "\n")));
  }
  here.write("k.cu", source);
  const Finished finished = run("k.cu", flags + " --json");
  if (finished.out.empty()) throw std::runtime_error(finished.err);
  const Json results = finished.json().at("results");
  std::set<std::string> found;
  for (const Json& row : results.as_array()) {
    for (const bool is_warning : {false, true}) {
      for (const Finding& finding : findings_from_json(row.at(is_warning ? "warnings" : "findings"))) {
        const std::string resource = finding.resource ? fmt::format(" {}", to_string(*finding.resource)) : "";
        found.insert(fmt::format("{}: {}{}{}", finding.line, is_warning ? "warning " : "",
                                 to_string(finding.verdict), resource));
      }
    }
  }
  EXPECT_THAT(found, testing::ContainerEq(expected));
  EXPECT_THAT(finished.out,
              testing::Not(testing::ContainsRegex("the host code, with|all of the host function")));
  return results;
}

void Verify::shell(const std::string& command) const {
  const ProgramResult ended =
      run_program(here.command({"sh", "-c", command}), Patience::lasting(Seconds(300)));
  EXPECT_EQ(ended.status, 0) << ended.output;
}

void Verify::nvcc(const std::string& arguments) const {
  static const std::string program = find_toolkit_programs("nvcc").at(0).path;
  shell(shell_word(program) + " " + arguments);
}

std::string hungry_kernel(const std::string& attributes) {
  return "extern \"C\" __global__ void " + attributes + R"( k(float* x, int rounds) {
  if (x == nullptr) return;
  float v[140];
#pragma unroll
  for (int i = 0; i < 140; ++i) v[i] = x[threadIdx.x + i * rounds];
#pragma unroll 1
  for (int r = 0; r < rounds; ++r) {
#pragma unroll
    for (int i = 0; i < 140; ++i) v[i] = v[i] * v[(i + 1) % 140] + 1;
  }
#pragma unroll
  for (int i = 0; i < 140; ++i) x[threadIdx.x + i * rounds] = v[i];
}
)";
}

}  // namespace kernfit::test
