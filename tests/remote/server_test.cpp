// What a real kernfit-server refuses, and that it goes on afterwards.

#include <fmt/format.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "measure/net/remote_link.h"
#include "measure/net/tls_session.h"
#include "tests/support/expect.h"
#include "tests/support/test_board.h"

namespace kernfit::test {
namespace {

using namespace std::string_literals;

const std::string kHello = encode_frame({JsonObject{{"type", "hello"}, {"protocol", kProtocolVersion}}});

Patience patience() { return Patience::lasting(Seconds(60)); }

Descriptor call(const TestBoard& board, std::string_view bytes = {}) {
  Descriptor socket = connect_tcp(board.server_place(), patience());
  while (!bytes.empty()) bytes.remove_prefix(send_some(socket.number(), bytes, patience()));
  return socket;
}

Message reply_on(const Descriptor& socket) {
  while (true) {
    Message message = receive_message(socket.number(), patience());
    if (!message.has("beat")) return message;
  }
}

/// The GPU's name, or why it cannot be had.
std::string greet(const TestBoard& board, const std::string& key_file = "") {
  const LinkOptions link{key_file.empty() ? std::nullopt : std::optional(read_key_file(key_file)),
                         Seconds(60)};
  WorkerClient client(remote_route(parse_remote(board.address()), link));
  const std::string error = error_of<EnvironmentError>([&] { client.connect(); });
  return client.is_connected() ? client.report().name : error;
}

ProgramResult run_server(const Workspace& here, Command flags) {
  flags.insert(flags.begin(), built_program("kernfit-server"));
  return run_program(here.command(flags), patience());
}

TEST(Server, AWrongKeyAndNoKeyAreRefusedAndStartNoWorker) {
  const Workspace here;
  const TestBoard board("", {"--key-file", here.path("key")});
  EXPECT_THAT(greet(board, here.write("other", std::string(64, 'a'))),
              Mentions("the key is wrong", "--key-file"));
  EXPECT_THAT(greet(board), Mentions("needs its key", "--key-file"));
  EXPECT_FALSE(std::filesystem::exists(board.folder().path("worker")));
  EXPECT_EQ(greet(board, here.path("key")), "Simulated H100");
  EXPECT_TRUE(std::filesystem::exists(board.folder().path("worker")));
}

TEST(Server, AClientWithAKeyNeverFallsBackToTheClear) {
  const TestBoard board;
  EXPECT_THAT(greet(board, board.folder().write("key", std::string(64, 'a'))),
              Mentions("the server has no key"));
  EXPECT_EQ(greet(board), "Simulated H100");
}

TEST(Server, BadFramesAreRefusedWithTheirCause) {
  const TestBoard board;
  const std::string trial = encode_frame({JsonObject{{"type", "trial"}}});
  const std::string more = encode_frame({JsonObject{{"type", "trial"}, {"more", true}}});
  struct Case {
    bool after_hello;
    std::string bytes;
    std::string cause;
  };
  for (const auto& [after_hello, bytes, cause] : std::vector<Case>{
           {false, encode_frame({JsonObject{{"type", "hello"}, {"protocol", 2}}}),
            "protocol 2 and the other protocol 1"},
           {false, encode_frame({JsonObject{{"type", "hello"}, {"protocol", 1}, {"gpu", "x"}}}), "malformed"},
           {false, "GET / HTTP/1.1\r\n\r\n", "does not speak"},
           {false, trial, "must be hello"},
           {false, kHello.substr(0, 20), "middle of a frame"},
           {false, "KFIT\0\0\1\0\0\0\0\0"s, "over the limit of 4096"},
           {true, "KFIT\2\0\0\0\xff\xff\xff\xff"s + std::string(100000, 'x'), "over the limit"},
           {true, "KFIT\2\0\0\0\0\0\0\x10{}"s, "middle of a frame"},
           {true, "KFIT\2\0\0\0\0\0\0\0[]"s, "no JSON object"},
           {true, fmt::format("{0}{0}{0}{0}{1}", more, trial), "more than 4"}}) {
    const Descriptor socket = call(board, after_hello ? kHello : "");
    if (after_hello) reply_on(socket);
    for (std::string_view rest = bytes; !rest.empty();)
      rest.remove_prefix(send_some(socket.number(), rest, patience()));
    shutdown(socket.number(), SHUT_WR);
    EXPECT_THAT(text_at(reply_on(socket).head, "error"), Mentions(cause));
    EXPECT_EQ(greet(board), "Simulated H100") << cause;
  }
}

TEST(Server, StrangersCannotKeepAClientOut) {
  const Workspace here;
  const TestBoard board("", {"--key-file", here.path("key")});
  std::vector<Descriptor> strangers(200);
  std::ranges::generate(strangers, [&] { return call(board, "\x16"); });
  EXPECT_EQ(greet(board, here.path("key")), "Simulated H100");
  EXPECT_THAT(error_of<ChannelError>([&] { reply_on(strangers.front()); }), Mentions("closed"));
}

TEST(Server, ClientsAreLimitedInNumberAndInIdleTime) {
  const TestBoard crowded;
  std::vector<Descriptor> clients(64);
  for (Descriptor& client : clients) ASSERT_TRUE(reply_on(client = call(crowded, kHello)).has("device"));
  EXPECT_THAT(greet(crowded), Mentions("64 clients already"));

  const TestBoard impatient("", {"--idle-timeout", "1"});
  const Descriptor idler = call(impatient, kHello);
  reply_on(idler);
  EXPECT_THAT(text_at(reply_on(idler).head, "error"), Mentions("idle for 1 s"));
}

TEST(Server, OffersOnlyItsGpus) {
  const TestBoard board("gpus=3", {"--device", "2"});
  EXPECT_EQ(reply_on(call(board, kHello)).head.at("server").at("gpus"), Json(JsonArray{2}));
  const std::string other = encode_frame({JsonObject{{"type", "hello"}, {"protocol", 1}, {"gpu", 0}}});
  EXPECT_THAT(text_at(reply_on(call(board, other)).head, "error"), Mentions("does not offer GPU 0"));
  EXPECT_THAT(greet(TestBoard("gpus=0")), Mentions("there is no GPU 0"));
}

TEST(Protocol, ItsKeysAreThoseOfTheRelease) {
  EXPECT_EQ(
      json_text(to_json(DeviceReport{"n", 1, {{"arch", 2}}, 3, "u", 4})),
      R"({"name": "n", "driver_version": 1, "free_memory": 3, "uuid": "u", "gpu_count": 4, "properties": {"arch": 2}})");
  EXPECT_EQ(
      json_text(to_json(ServerReport{"v", "i", 1, {2}, 3, 4})),
      R"({"version": "v", "instance": "i", "gpu": 1, "gpus": [2], "nvrtc_version": 3, "compilers": 4})");
  EXPECT_EQ(json_text(to_json(Timing{1, 2, 3, 4, 5})),
            R"({"repeats": 1, "replays": 2, "replay_us": 3, "most_replays": 4, "give_up_us": 5})");
  EXPECT_EQ(json_text(to_json(Measurement{1, 2, 3, 4})),
            R"({"time_us": 1, "spread_us": 2, "replays": 3, "control_us": 4})");
  EXPECT_EQ(json_text(to_json(Check{{{"x", {1, 2, 3, 4}}}, {5, 6, 7, 8}})),
            R"({"absolute": 5, "relative": 6, "of_typical": 7, "total": 8, )"
            R"("fills": {"x": {"seed": 1, "magnitude": 2, "scale": 3, "offset": 4}}, "tolerances": {}})");
}

TEST(Server, BadFlagsExitWith2AndNameTheCause) {
  const Workspace here;
  for (const auto& [flags, cause] : std::vector<std::pair<Command, std::string>>{
           {{"--listen", "0.0.0.0:0"}, "only with a key"},
           {{"--listen", "[::]:0"}, "only with a key"},
           {{"--listen", "localhost:99999"}, "a port is a number"},
           {{"--listen"}, "needs a value"},
           {{"--key-file", "--json"}, "needs a value"},
           {{"--key-file", here.write("short", "hunter2\n")}, "at least 32 characters"},
           {{"--key-file", "no/such/folder"}, "cannot create the key file"},
           {{"--stdio", "--listen", "localhost"}, "opens no port"},
           {{"--device", "-1"}, "--device takes a whole number"},
           {{"--nvrtc", "12", "--nvrtc=13"}, "--nvrtc is given twice"},
           {{"--device", "0", "1"}, "'1' is not expected here"},
           {{"--stdio=no"}, "--stdio takes no value"},
           {{"--idle=0"}, "--idle-timeout takes a whole number"},
           {{"--idle-timeout=", "5"}, "not ''"},
           {{"--lis", "0.0.0.0:0", "--device", "+08", "--"}, "only with a key"},
           {{"--prot", "1"}, "unknown flag '--prot'"}}) {
    const ProgramResult result = run_server(here, flags);
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_THAT(result.output, testing::AllOf(Mentions(cause), testing::Not(Mentions("hunter2"))));
  }
  const TestBoard board;
  EXPECT_THAT(run_server(here, {"--listen", to_string(board.server_place())}).output,
              Mentions("already in use"));
}

TEST(Key, IsCreatedOncePrivatelyAndReadHoweverItWasSaved) {
  namespace fs = std::filesystem;
  const Workspace here;
  ASSERT_TRUE(create_key_file(here.path("key")));
  EXPECT_EQ(fs::status(here.path("key")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const Key key = read_key_file(here.path("key"));
  EXPECT_FALSE(create_key_file(here.path("key")));
  std::string text = read_text_file(here.path("key")).substr(0, 64);
  std::ranges::transform(text, text.begin(), toupper);
  EXPECT_EQ(read_key_file(here.write("copy", "\xEF\xBB\xBF# nano\r\n\r\n " + text + " \r\n")).bytes,
            key.bytes);
  ASSERT_TRUE(create_key_file(here.path("second")));
  EXPECT_NE(read_key_file(here.path("second")).bytes, key.bytes);
}

TEST(Tls, AServerWithACertificateInsteadOfTheKeyIsRefused) {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> pair(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                                            EVP_PKEY_free);
  const std::unique_ptr<X509, void (*)(X509*)> certificate(X509_new(), X509_free);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), pair.get());
  X509_sign(certificate.get(), pair.get(), nullptr);
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  ASSERT_EQ(SSL_CTX_use_cert_and_key(context.get(), certificate.get(), pair.get(), nullptr, 1), 1);
  const std::unique_ptr<SSL, void (*)(SSL*)> impostor(SSL_new(context.get()), SSL_free);
  SSL_set_bio(impostor.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));

  TlsSession client({}, TlsSession::Role::Client);
  const std::string hello = client.take_output();
  BIO_write(SSL_get_rbio(impostor.get()), hello.data(), static_cast<int>(hello.size()));
  SSL_accept(impostor.get());
  std::string answer(BIO_ctrl_pending(SSL_get_wbio(impostor.get())), '\0');
  BIO_read(SSL_get_wbio(impostor.get()), answer.data(), static_cast<int>(answer.size()));
  EXPECT_THAT(error_of<ChannelError>([&] { client.decrypt(answer); }), Mentions("certificate verify failed"));
}

TEST(Address, IsReadInEveryFormAndStaysTextForTheShell) {
  EXPECT_EQ(to_string(parse_remote(" TCP://[fe80::1%eth0]:80/ ").place), "[fe80::1%eth0]:80");
  EXPECT_FALSE(parse_remote("nano.local").place.port);
  EXPECT_THAT(ssh_command(parse_remote("ssh://me@nano:22/~/it's $(here)")),
              testing::IsSupersetOf({"-p", "22", "me@nano", R"(~/'it'\''s $(here)' --stdio)"}));
  EXPECT_EQ(ssh_command(parse_remote("ssh://nano/opt/server")).back(), "/opt/server --stdio");
  for (const auto& [text, cause] : {std::pair("", "host's name"),
                                    {"ssh://-oProxyCommand=x", "host's name"},
                                    {"ssh://-x@nano", "plain user name"},
                                    {"ssh://me:secret@nano", "no password"},
                                    {"me@nano", "only with ssh://"},
                                    {"http://nano", "use HOST:PORT"},
                                    {"::1", "brackets"},
                                    {"nano:", "a port is a number"},
                                    {"nano:0", "port 0"}}) {
    EXPECT_THAT(error_of([address = text] { parse_remote(address); }), Mentions(cause)) << text;
  }
}

}  // namespace
}  // namespace kernfit::test
