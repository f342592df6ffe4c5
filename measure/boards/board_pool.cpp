#include "measure/boards/board_pool.h"

#include <fmt/format.h>

#include <algorithm>

namespace kernfit {
namespace {

constexpr Seconds kFirstBackOff{0.05};
constexpr Seconds kLongestBackOff{2};
/// Ends a run whose boards accept every connection but never finish a job.
constexpr int kMostAttempts = 20;

}  // namespace

BoardPool::BoardPool(std::vector<Board> boards, Seconds patience, Notify notify)
    : boards_(std::move(boards)),
      patience_(patience),
      notify_(std::move(notify)),
      present_(std::ranges::count_if(boards_, &Board::has_joined)) {
  for (Board& board : boards_) {
    names_.push_back(board.name());
    threads_.emplace_back([this, &board](const std::stop_token& stop) { serve(board, stop); });
  }
}

BoardPool::~BoardPool() {
  // All at once: each thread takes a moment to notice.
  for (std::jthread& thread : threads_) thread.request_stop();
}

void BoardPool::serve(Board& board, const std::stop_token& stop) {
  while (board.has_joined() || bring_back(board, stop)) {
    std::optional<Entry> entry = jobs_.pop(stop);
    if (!entry) return;
    ++entry->attempts;
    try {
      entry->job->run(board, stop);
    } catch (const BoardLost& lost) {
      retry(std::move(*entry), board, lost, stop);
    } catch (const std::exception& error) {
      if (stop.stop_requested()) return;
      board.leave();
      enqueue(std::move(*entry));
      retire(board, error.what());
      return;
    }
  }
}

void BoardPool::retry(Entry entry, Board& board, const BoardLost& lost, const std::stop_token& stop) {
  notify_(fmt::format("lost {}: {}", board.name(), lost.what()));
  board.leave();
  const bool again = entry.job->wants_retry(board, lost, stop);
  if (!board.has_joined()) count_present(-1);
  if (!again) return;
  if (entry.attempts == kMostAttempts) {
    give_up(fmt::format("one trial was cut short {} times, last on {}: {}", entry.attempts, board.name(),
                        lost.what()));
  }
  enqueue(std::move(entry));
}

bool BoardPool::bring_back(Board& board, const std::stop_token& stop) {
  std::string last_refusal;
  for (Seconds pause = kFirstBackOff;; pause = std::min(2 * pause, kLongestBackOff)) {
    std::string reason;
    try {
      board.join(stop);
      count_present(1);
      notify_(board.name() + " is connected");
      return true;
    } catch (const BoardLost& lost) {
      reason = lost.what();
    } catch (const std::exception& error) {
      // Retried all the same: just after a reboot, the server may be up before the driver is.
      reason = error.what();
      if (!stop.stop_requested() && std::exchange(last_refusal, reason) != reason)
        notify_(fmt::format("cannot use {}: {}", board.name(), reason));
    }
    std::unique_lock lock(mutex_);
    const bool too_long = present_ == 0 && Patience::Clock::now() - last_change_ > patience_;
    lock.unlock();
    if (too_long) {
      give_up(fmt::format("no board has answered for {} s, which --board-timeout sets. {}: {}",
                          patience_.count(), board.name(), reason));
    }
    if (too_long || !sleep_for(pause, stop)) return false;
  }
}

void BoardPool::retire(const Board& board, std::string_view reason) {
  count_present(-1);
  std::unique_lock lock(mutex_);
  const bool was_last = ++retired_ == boards_.size();
  lock.unlock();
  was_last ? give_up(fmt::format("{}: {}", board.name(), reason))
           : notify_(fmt::format("going on without {}: {}", board.name(), reason));
}

void BoardPool::count_present(int change) {
  const std::scoped_lock lock(mutex_);
  present_ += change;
  last_change_ = Patience::Clock::now();
}

void BoardPool::enqueue(Entry entry) {
  const std::scoped_lock lock(mutex_);
  if (failure_) {
    entry.job->fail(failure_);
  } else if (entry.attempts > 0) {
    jobs_.push_front(std::move(entry));
  } else {
    jobs_.push(std::move(entry));
  }
}

void BoardPool::give_up(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::make_exception_ptr(EnvironmentError(reason));
  while (const std::optional<Entry> entry = jobs_.pop_within({})) entry->job->fail(failure_);
}

}  // namespace kernfit
