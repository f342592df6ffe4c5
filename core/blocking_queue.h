#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>

namespace kernfit {

template <class Item>
class BlockingQueue {
 public:
  void push(Item item) {
    const std::scoped_lock lock(mutex_);
    items_.push_back(std::move(item));
    ready_.notify_one();
  }

  /// Puts the item ahead of all queued ones.
  void push_front(Item item) {
    const std::scoped_lock lock(mutex_);
    items_.push_front(std::move(item));
    ready_.notify_one();
  }

  /// Blocks until there is an item. Returns none once a stop is requested.
  std::optional<Item> pop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    ready_.wait(lock, stop, [&] { return !items_.empty(); });
    return stop.stop_requested() ? std::nullopt : take();
  }

  std::optional<Item> pop_within(std::chrono::milliseconds patience, const std::stop_token& stop = {}) {
    std::unique_lock lock(mutex_);
    ready_.wait_for(lock, stop, patience, [&] { return !items_.empty(); });
    return stop.stop_requested() ? std::nullopt : take();
  }

 private:
  std::optional<Item> take() {
    if (items_.empty()) return std::nullopt;
    std::optional<Item> item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  std::mutex mutex_;
  std::condition_variable_any ready_;
  std::deque<Item> items_;
};

}  // namespace kernfit
