#include "core/interrupts.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <set>
#include <thread>

namespace kernfit {
namespace {

std::atomic<OnInterrupt> current_policy;
std::atomic<bool> interrupted;
std::atomic<int> fatal_signal;
sem_t has_fatal_signal;

std::recursive_timed_mutex exit_mutex;
/// Never destroyed, since a signal may come while the program exits.
auto& temporaries = *new std::set<std::filesystem::path>();

void remove_quietly(const std::filesystem::path& path) {
  // A compiler that is still running may add a file to a folder while it is emptied.
  for (int attempt = 0; attempt < 10; ++attempt) {
    std::error_code failed;
    std::filesystem::remove_all(path, failed);
    if (!failed) return;
  }
}

/// A handler may do very little, so it hands a fatal signal to end_on_signal's thread.
void handle_signal(int number) {
  const bool may_repeat = number == SIGHUP || number == SIGPIPE;
  if (current_policy == OnInterrupt::Finish && (!interrupted.exchange(true) || may_repeat)) return;
  fatal_signal = number;
  sem_post(&has_fatal_signal);
  // Otherwise the write that failed would be reported as an error.
  if (number == SIGPIPE) sleep(10);
}

void end_on_signal() {
  while (sem_wait(&has_fatal_signal) != 0) {
  }
  const std::unique_lock lock(exit_mutex, std::chrono::seconds(5));
  if (lock.owns_lock()) {
    for (const std::filesystem::path& path : temporaries) remove_quietly(path);
  }
  if (current_policy == OnInterrupt::Die) {
    std::signal(fatal_signal, SIG_DFL);
    std::raise(fatal_signal);
  }
  std::_Exit(128 + SIGINT);
}

}  // namespace

void set_interrupt_policy(OnInterrupt policy) {
  current_policy = policy;
  static std::once_flag installed;
  std::call_once(installed, [] {
    sem_init(&has_fatal_signal, 0, 0);
    std::thread(end_on_signal).detach();
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
      // A shell without job control starts background jobs with SIGINT ignored, and `kill -INT` should work.
      if (std::signal(number, handle_signal) == SIG_IGN && number != SIGINT) std::signal(number, SIG_IGN);
    }
  });
}

bool was_interrupted() { return interrupted; }

std::unique_lock<std::recursive_timed_mutex> delay_interrupts() { return std::unique_lock(exit_mutex); }

TemporaryPath::TemporaryPath(std::filesystem::path path) : path_(std::move(path)) {
  const auto lock = delay_interrupts();
  temporaries.insert(path_);
}

TemporaryPath::~TemporaryPath() {
  const auto lock = delay_interrupts();
  remove_quietly(path_);
  temporaries.erase(path_);
}

}  // namespace kernfit
