#include <sys/socket.h>
#include <unistd.h>

#include "measure/rpc/messages.h"
#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

using namespace std::string_literals;

class Wire : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    near = Descriptor(ends[0]);
    far = Descriptor(ends[1]);
  }

  std::string error_after(const std::string& bytes) {
    EXPECT_EQ(write(far.number(), bytes.data(), bytes.size()), std::ssize(bytes));
    far = Descriptor();
    return error_of<ChannelError>([&] { receive_message(near.number(), {}); });
  }

  Descriptor near;
  Descriptor far;
};

TEST_F(Wire, AFrameHasTheDocumentedBytes) {
  send_message(far.number(), {JsonObject{}, "\0x"s}, {});
  std::string bytes(16, ' ');
  ASSERT_EQ(read(near.number(), bytes.data(), bytes.size()), 16);
  EXPECT_EQ(bytes, "KFIT\2\0\0\0\2\0\0\0{}\0x"s);
}

TEST_F(Wire, AForeignPeerIsRefused) {
  EXPECT_THAT(error_after("GET / HTTP/1.1\r\n"), Mentions("does not speak"));
}
TEST_F(Wire, ACutFrameIsNoticed) { EXPECT_THAT(error_after("KFIT\11\0\0\0\0\0\0\0{"s), Mentions("closed")); }
TEST_F(Wire, AnOversizedFrameIsRefused) {
  EXPECT_THAT(error_after("KFIT\2\0\0\0\xff\xff\xff\xff"s), Mentions("over the limit"));
}
TEST_F(Wire, AHeadMustBeAnObject) {
  EXPECT_THAT(error_after("KFIT\2\0\0\0\0\0\0\0[]"s), Mentions("no JSON object"));
}

TEST(Worker, RefusesAnotherProtocolAndGoesOn) {
  const ChildProcess worker({built_program("kernfit_test_worker")});
  const auto ask = [&](JsonObject head) { return worker.ask({std::move(head)}, {}); };
  EXPECT_THAT(error_of<EnvironmentError>([&] { ask({{"type", "hello"}, {"protocol", 99}}); }),
              Mentions("protocol 99"));
  EXPECT_THAT(error_of<EnvironmentError>([&] { ask({{"type", "trial"}}); }), Mentions("out of order"));
  EXPECT_EQ(
      device_report_from_json(ask({{"type", "hello"}, {"protocol", kProtocolVersion}}).head.at("device"))
          .name,
      "Simulated H100");
}

}  // namespace
}  // namespace kernfit::test
