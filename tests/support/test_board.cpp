#include "tests/support/test_board.h"

#include <csignal>
#include <fstream>

#include "core/hash.h"
#include "core/text.h"

namespace kernfit::test {
namespace {

std::string contents_of(const std::string& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

Command tuner_command(const Workspace& here, const Command& arguments) {
  Command words = {built_program("kernfit"), "tune", "--verbose", "--jobs", "1", "--nvrtc", test_nvrtc()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return here.command(words);
}

Command server_command(const Workspace& folder, Command flags) {
  flags.insert(flags.begin(), {built_program("kernfit-server"), "--json", "--listen", "127.0.0.1:0"});
  return folder.command(flags);
}

}  // namespace

RunningServer::RunningServer(const Workspace& folder, Command flags)
    : process(server_command(folder, std::move(flags)), ChildProcess::Wiring::Filter) {
  std::string line;
  while (!line.ends_with('\n')) line += receive_some(process.socket(), 1, Patience::lasting(Seconds(60)));
  place = parse_host_port(text_at(parse_json(line), "address"));
}

std::string test_nvrtc(const std::string& release) { return built_program("test-nvrtc-" + release); }

std::string test_driver() { return built_program("test-driver"); }

TestBoard::TestBoard(const std::string& settings, Command flags) : flags_(std::move(flags)) {
  folder_.set("LD_LIBRARY_PATH", test_driver() + ":" + environment("LD_LIBRARY_PATH"));
  folder_.set("KERNFIT_NVRTC", test_nvrtc("10.2"));
  set("uuid=" + unique_token().substr(0, 8));
  if (!settings.empty()) set(settings);
  start();
}

void TestBoard::set(const std::string& setting) {
  settings_ += setting + "\n";
  folder_.write("test-gpu", settings_);
}

std::vector<std::string> TestBoard::loads() const {
  const std::string journal = contents_of(folder_.path("candidates"));
  const std::vector<std::string_view> lines = split_words(journal);
  return {lines.begin(), lines.end()};
}

void TestBoard::start() {
  server_ = std::make_unique<RunningServer>(folder_, flags_);
  relay_.lead_to(server_->place.port.value_or(0));
}

void TestBoard::kill_server() {
  relay_.lead_to(0);
  server_.reset();
}

void TestBoard::revive() {
  if (server_ && !server_->process.has_hung_up()) return;
  kill_server();
  start();
}

bool TestBoard::kill_worker() const {
  // The file may be stale, and its number another program's by now.
  const std::string worker = contents_of(folder_.path("worker"));
  const std::string status = contents_of("/proc/" + worker + "/status");
  if (!server_ || parse_integer(trim(between(status, "PPid:", "\n"))) != server_pid() ||
      contains(status, "zombie"))
    return false;
  return kill(std::stoi(worker), SIGKILL) == 0;
}

BackgroundTuner::BackgroundTuner(const Workspace& here, const Command& arguments)
    : process_(tuner_command(here, arguments), ChildProcess::Wiring::Output) {}

std::vector<std::vector<std::string>> BackgroundTuner::trials() const {
  std::vector<std::vector<std::string>> found;
  for (const std::string_view line :
       split(std::string_view(output_).substr(0, output_.rfind('\n') + 1), '\n')) {
    if (!line.starts_with("trial ")) continue;
    const std::vector<std::string_view> words = split_words(line);
    found.emplace_back(words.begin(), words.end());
  }
  return found;
}

bool BackgroundTuner::poll() {
  try {
    if (!status_) output_ += receive_some(process_.socket(), SIZE_MAX, Patience::lasting({}));
  } catch (const ChannelError& error) {
    if (error.cause() == ChannelError::Cause::Closed) status_ = process_.wait();
  }
  return !status_;
}

bool BackgroundTuner::await_more_trials(std::size_t count) {
  poll();
  for (const std::size_t wanted = trials().size() + count; trials().size() < wanted;) {
    if (!poll()) return false;
  }
  return !status_;
}

int BackgroundTuner::finish(const std::function<void()>& meanwhile) {
  while (poll()) {
    if (meanwhile) meanwhile();
  }
  return status_.value_or(-1);
}

void BackgroundTuner::signal(int number) const {
  if (!status_) kill(process_.pid(), number);
}

}  // namespace kernfit::test
