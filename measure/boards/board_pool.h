#pragma once

#include <thread>

#include "core/blocking_queue.h"
#include "measure/boards/board.h"

namespace kernfit {

/// Work for whichever board is free. It ends exactly once: `run` returns, `wants_retry` gives false, or
/// `fail` is called.
class BoardJob {
 public:
  virtual ~BoardJob() = default;

  /// After an exception it runs again from its start, perhaps on another board.
  virtual void run(Board& board, const std::stop_token& stop) = 0;
  virtual bool wants_retry(Board& /*board*/, const BoardLost& /*lost*/, const std::stop_token& /*stop*/) {
    return true;
  }
  /// Called when no board is left to run it.
  virtual void fail(std::exception_ptr error) = 0;
};

/// Shares jobs among boards, each on a thread of its own. A board that is lost is reconnected when it
/// returns, and one that proves faulty is left out. Destroying the pool abandons its jobs.
class BoardPool {
 public:
  /// Jobs fail once no board has been connected for `patience`.
  BoardPool(std::vector<Board> boards, Seconds patience, Notify notify);
  ~BoardPool();
  BoardPool(const BoardPool&) = delete;
  BoardPool& operator=(const BoardPool&) = delete;

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  void submit(std::shared_ptr<BoardJob> job) { enqueue({std::move(job)}); }

 private:
  struct Entry {
    std::shared_ptr<BoardJob> job;
    int attempts = 0;
  };

  void serve(Board& board, const std::stop_token& stop);
  void retry(Entry entry, Board& board, const BoardLost& lost, const std::stop_token& stop);
  bool bring_back(Board& board, const std::stop_token& stop);
  void retire(const Board& board, std::string_view reason);
  void count_present(int change);
  void enqueue(Entry entry);
  void give_up(const std::string& reason);

  std::vector<Board> boards_;
  std::vector<std::string> names_;
  Seconds patience_;
  Notify notify_;
  BlockingQueue<Entry> jobs_;
  /// Guards the four members below it.
  std::mutex mutex_;
  std::int64_t present_ = 0;
  std::size_t retired_ = 0;
  Patience::Clock::time_point last_change_ = Patience::Clock::now();
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace kernfit
