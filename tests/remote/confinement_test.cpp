// What a server compiles reaches none of its owner's files.

#include "measure/compile/compiler.h"
#include "measure/net/remote_link.h"
#include "tests/support/expect.h"
#include "tests/support/test_board.h"

namespace kernfit::test {
namespace {

using testing::Not;

class Confinement : public testing::TestWithParam<const char*> {
 protected:
  /// The compiler's log, or the server's error.
  std::string compile(const std::string& source, const std::string& option = "--std=c++14") {
    try {
      const CompileJob job{source + "\n__global__ void k() {}", "k.cu", {"--gpu-architecture=sm_90", option}};
      const auto output =
          std::get<CompilerOutput>(compiler_output(client.ask(compile_request(job, Seconds(60)), {}), {}));
      return output.compiled ? "compiled" : output.log;
    } catch (const EnvironmentError& error) {
      return error.what();
    }
  }

  TestBoard board{"", {"--nvrtc", GetParam()}};
  WorkerClient client{remote_route(parse_remote(board.address()), {.timeout = Seconds(60)})};
};

TEST_P(Confinement, ASourceCanNeitherReadAFileNorLearnThatItExists) {
  client.connect();
  const std::string secret = board.folder().write("secret", "swordfish\n");
  const std::string quoted = '"' + secret + '"';
  for (const std::string& source : {"#include " + quoted, "%:inc\\\nlude " + quoted,
                                    "#define F " + quoted + "\n#include F", std::string("#include <secret>")})
    EXPECT_THAT(compile(source), testing::AllOf(Mentions("error"), Not(Mentions("swordfish"))));
  EXPECT_THAT(compile("", "--pre-include=" + secret), Mentions("does not compile with"));

  const std::string probe = "#if __has_include(" + quoted + ")\n#error found\n#endif\n#include " + quoted;
  const std::string with_file = compile(probe);
  std::filesystem::remove(secret);
  EXPECT_EQ(compile(probe), with_file);
  EXPECT_EQ(compile(""), "compiled");
}

INSTANTIATE_TEST_SUITE_P(Nvrtc, Confinement, testing::Values("12.9", "13.0"));

TEST(Server, WithoutAKeySaysWhoCanUseIt) {
  const Workspace here;
  for (const bool has_key : {false, true}) {
    const RunningServer server(here, has_key ? Command{"--key-file", "key"} : Command{});
    // The warning comes before the address.
    EXPECT_EQ(testing::Value(server.process.take_errors(), Mentions("every user of this machine")), !has_key);
  }
}

}  // namespace
}  // namespace kernfit::test
