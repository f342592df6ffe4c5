#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "core/arithmetic.h"
#include "measure/emulate/fiber.h"
#include "measure/emulate/host_abi.h"
#include "measure/emulate/host_execution.h"

namespace kernfit::emulate {
namespace {

constexpr std::size_t kWarpSize = 32;

Index index_of(std::int64_t linear, const Dim3& size) {
  return {static_cast<unsigned>(linear % size[0]), static_cast<unsigned>(linear / size[0] % size[1]),
          static_cast<unsigned>(linear / size[0] / size[1])};
}

Index size_of(const Dim3& size) {
  return {static_cast<unsigned>(size[0]), static_cast<unsigned>(size[1]), static_cast<unsigned>(size[2])};
}

struct Thread {
  enum class State { Ready, AtExchange, AtBarrier, Polling, Done };

  /// Deferred work, with the group that each piece belongs to.
  struct Work {
    std::deque<std::pair<Deferred, std::int64_t>> pieces;
    std::int64_t open_group = 0;
  };

  Index index;
  State state = State::Ready;
  Fiber fiber;
  std::array<Work, 2> queues;
  std::size_t exchanges = 0;
  const unsigned short* polled = nullptr;
  unsigned unwanted = 0;

  [[nodiscard]] bool can_run() const {
    return state == State::Ready || (state == State::Polling && *polled != unwanted);
  }
};

struct Block {
  struct alignas(16) Line {
    std::array<char, 16> bytes;
  };
  /// Two for each warp, in turn: a lane may post again while others still read the last exchange.
  using Boards = std::array<std::array<unsigned, kWarpSize * kExchangeWords>, 2>;

  Index index;
  std::deque<Thread> threads;
  std::vector<Line> shared;
  std::vector<Boards> boards;
  std::size_t running = 0;
  bool open_vote = false;
  bool closed_vote = false;
};

/// Runs the blocks of a cluster together, each warp for as long as it can.
class ClusterRunner final : public Host {
 public:
  ClusterRunner(const Call& call, const Allocations& allocations, ThreadOrder order)
      : call_(call),
        kernel_(*static_cast<const Kernel*>(call.kernel)),
        cluster_{kernel_.cluster.x, kernel_.cluster.y, kernel_.cluster.z},
        arguments_(call.argument_pointers()),
        allocations_(allocations),
        order_(order),
        blocks_(static_cast<std::size_t>(product(cluster_))) {
    block_size = size_of(call.block);
    grid_size = size_of(call.grid);
    for (Block& each : blocks_) {
      each.threads.resize(static_cast<std::size_t>(product(call.block)));
      each.shared.resize(static_cast<std::size_t>(ceil_div(call.dynamic_shared, sizeof(Block::Line))));
      each.boards.resize((each.threads.size() + kWarpSize - 1) / kWarpSize);
    }
  }

  void run_all() {
    const Dim3 clusters = {call_.grid[0] / cluster_[0], call_.grid[1] / cluster_[1],
                           call_.grid[2] / cluster_[2]};
    const auto count = static_cast<std::size_t>(product(clusters));
    for (std::size_t i = 0; i < count; ++i)
      run(index_of(static_cast<std::int64_t>(in_order(i, count)), clusters));
  }

  bool barrier(bool vote) override {
    Block& own = blocks_[rank];
    own.open_vote = own.open_vote || vote;
    pause(Thread::State::AtBarrier);
    return own.closed_vote;
  }

  const unsigned* exchange(const void* mine, int bytes) override {
    auto& board = boards_->at(running_->exchanges++ % 2);
    std::memcpy(&board.at(std::size_t{lane} * kExchangeWords), mine, static_cast<std::size_t>(bytes));
    pause(Thread::State::AtExchange);
    return board.data();
  }

  void wait_while(const unsigned short* word, unsigned value) override {
    if (*word != value) return;
    running_->polled = word;
    running_->unwanted = value;
    pause(Thread::State::Polling);
  }

  void cluster_arrive() override {
    all_arrived_ = ++cluster_arrivals_ == blocks_.size() * blocks_.front().threads.size() ? 1 : 0;
  }
  void cluster_wait() override { wait_while(&all_arrived_, 0); }

  char* global(const void* pointer, int bytes) override {
    const auto address = reinterpret_cast<DeviceAddress>(pointer);
    auto after = allocations_.upper_bound(address);
    if (after == allocations_.begin()) fault("an access to global memory is out of bounds");
    const auto& [base, size] = *--after;
    check_access("global", static_cast<std::int64_t>(address - base), bytes, size);
    return static_cast<char*>(const_cast<void*>(pointer));
  }

  char* shared_of(unsigned owner, unsigned offset, int bytes) override {
    if (owner >= blocks_.size() || blocks_[owner].running == 0)
      fault("an access to the shared memory of no running block");
    check_access("shared", offset, bytes, call_.dynamic_shared);
    return reinterpret_cast<char*>(blocks_[owner].shared.data()) + offset;
  }

  void defer(Queue queue, const Deferred& work) override {
    if (queue == Queue::Transfers) {
      transfers_.push_back(work);
    } else {
      queue_of(queue).pieces.emplace_back(work, queue_of(queue).open_group);
    }
  }

  void commit(Queue queue) override { ++queue_of(queue).open_group; }

  void finish(Queue queue, int pending) override {
    for (auto& [pieces, open_group] = queue_of(queue);
         !pieces.empty() && pieces.front().second < open_group - pending; pieces.pop_front()) {
      pieces.front().first();
    }
  }

  [[noreturn]] void fault(const char* what) const override {
    throw DeviceError(DeviceError::Cause::Fault,
                      fmt::format("{} (emulated block {},{},{}, thread {},{},{})", what, block.x, block.y,
                                  block.z, thread.x, thread.y, thread.z));
  }

 private:
  [[nodiscard]] std::size_t in_order(std::size_t i, std::size_t count) const {
    return order_ == ThreadOrder::Forward ? i : count - 1 - i;
  }

  Thread::Work& queue_of(Queue queue) { return running_->queues.at(static_cast<std::size_t>(queue)); }

  void run(Index cluster) {
    cluster_arrivals_ = all_arrived_ = 0;
    for (std::int64_t i = 0; Block & each : blocks_) {
      const Index within = index_of(i++, cluster_);
      each.index = {cluster.x * kernel_.cluster.x + within.x, cluster.y * kernel_.cluster.y + within.y,
                    cluster.z * kernel_.cluster.z + within.z};
      start(each);
    }
    for (bool moved = true; moved || land_transfers();) {
      moved = false;
      for (std::size_t i = 0; i < blocks_.size(); ++i)
        moved = run_block(in_order(i, blocks_.size())) || moved;
    }
    for (const Block& each : blocks_) {
      if (each.running > 0) report_deadlock(each);
    }
  }

  void start(Block& fresh) {
    std::ranges::fill(std::as_writable_bytes(std::span(fresh.shared)), std::byte{GuardedBuffer::kPoison});
    fresh.running = fresh.threads.size();
    for (std::int64_t i = 0; Thread & each : fresh.threads) {
      each.index = index_of(i++, call_.block);
      each.state = Thread::State::Ready;
      for (Thread::Work& queue : each.queues) queue.pieces.clear();
      each.exchanges = 0;
      each.fiber.start([this] {
        try {
          kernel_.run(this, arguments_.data());
        } catch (const DeviceError&) {
          fault_ = std::current_exception();
        }
        running_->state = Thread::State::Done;
        --blocks_[rank].running;
      });
    }
  }

  /// Transfers land only when no thread can go on without them, and then half at a time.
  bool land_transfers() {
    if (transfers_.empty()) return false;
    for (std::size_t count = (transfers_.size() + 1) / 2; count > 0; --count, transfers_.pop_front())
      transfers_.front()();
    return true;
  }

  /// These give whether any thread ran.
  bool run_block(std::size_t number) {
    Block& own = blocks_[number];
    rank = static_cast<unsigned>(number);
    block = own.index;
    bool moved = false;
    for (std::size_t i = 0; i < own.boards.size(); ++i)
      moved = run_warp(own, in_order(i, own.boards.size())) || moved;
    if (release(own.threads.begin(), own.threads.end(), Thread::State::AtBarrier))
      own.closed_vote = std::exchange(own.open_vote, false);
    return moved;
  }

  bool run_warp(Block& own, std::size_t warp) {
    const auto first = own.threads.begin() + static_cast<std::ptrdiff_t>(warp * kWarpSize);
    const std::size_t lanes = std::min(kWarpSize, own.threads.size() - warp * kWarpSize);
    boards_ = &own.boards[warp];
    bool moved = false;
    do {
      for (std::size_t i = 0; i < lanes; ++i) {
        lane = static_cast<unsigned>(in_order(i, lanes));
        running_ = &first[lane];
        if (!running_->can_run()) continue;
        thread = running_->index;
        running_->fiber.resume();
        if (fault_) std::rethrow_exception(fault_);
        moved = true;
      }
    } while (release(first, first + static_cast<std::ptrdiff_t>(lanes), Thread::State::AtExchange));
    return moved;
  }

  /// Lets the threads go on if all wait in `state`.
  template <class Iterator>
  static bool release(const Iterator& first, const Iterator& last, Thread::State state) {
    if (!std::all_of(first, last, [&](const Thread& member) { return member.state == state; })) return false;
    std::for_each(first, last, [](Thread& member) { member.state = Thread::State::Ready; });
    return true;
  }

  void pause(Thread::State state) {
    running_->state = state;
    running_->fiber.suspend();
  }

  [[noreturn]] void report_deadlock(const Block& stuck) {
    const auto state_of = [](const Thread& member) { return member.state; };
    const Thread& waiting = *std::ranges::min_element(stuck.threads, {}, state_of);
    block = stuck.index;
    thread = waiting.index;
    if (waiting.state == Thread::State::AtExchange)
      fault("some lanes of a warp miss a warp-wide instruction");
    fault(waiting.state == Thread::State::AtBarrier ? "some threads of a block miss a barrier"
                                                    : "a thread waits for ever");
  }

  void check_access(const char* space, std::int64_t offset, int bytes, std::int64_t size) const {
    if (offset + bytes > size)
      fault(fmt::format("an access to {} memory is out of bounds: {} bytes at {} of {}", space, bytes, offset,
                        size)
                .c_str());
    if (offset % bytes != 0)
      fault(
          fmt::format("an access to {} memory is misaligned: {} bytes at {}", space, bytes, offset).c_str());
  }

  const Call& call_;
  const Kernel& kernel_;
  Dim3 cluster_;
  std::vector<void*> arguments_;
  const Allocations& allocations_;
  ThreadOrder order_;
  std::vector<Block> blocks_;
  std::deque<Deferred> transfers_;
  std::size_t cluster_arrivals_ = 0;
  unsigned short all_arrived_ = 0;
  Thread* running_ = nullptr;
  Block::Boards* boards_ = nullptr;
  std::exception_ptr fault_;
};

}  // namespace

void run_blocks(const Call& call, const Allocations& allocations, ThreadOrder order) {
  ClusterRunner(call, allocations, order).run_all();
}

}  // namespace kernfit::emulate
