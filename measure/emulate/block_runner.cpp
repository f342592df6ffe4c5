#include "measure/emulate/block_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <deque>
#include <utility>

#include "core/arithmetic.h"
#include "measure/emulate/host_abi.h"

namespace kernfit::emulate {
namespace {

using boost::context::fiber;

constexpr std::size_t kWarpSize = 32;
constexpr std::size_t kStackBytes = std::size_t{128} << 10;

Index index_of(std::int64_t linear, const Dim3& size) {
  return {static_cast<unsigned>(linear % size[0]), static_cast<unsigned>(linear / size[0] % size[1]),
          static_cast<unsigned>(linear / size[0] / size[1])};
}

Index size_of(const Dim3& size) {
  return {static_cast<unsigned>(size[0]), static_cast<unsigned>(size[1]), static_cast<unsigned>(size[2])};
}

struct Thread {
  enum class State { Ready, AtExchange, AtBarrier, Done };

  struct Copy {
    char* to = nullptr;
    const char* from = nullptr;
    std::size_t bytes = 0;
    std::int64_t group = 0;
  };

  Index index;
  State state = State::Ready;
  fiber context;
  std::deque<Copy> copies;
  std::int64_t open_group = 0;
  std::size_t exchanges = 0;
};

class BlockRunner final : public Host {
 public:
  BlockRunner(const Call& call, const Allocations& allocations, ThreadOrder order)
      : call_(call),
        arguments_(call.argument_pointers()),
        allocations_(allocations),
        order_(order),
        threads_(static_cast<std::size_t>(product(call.block))),
        shared_(static_cast<std::size_t>(ceil_div(call.dynamic_shared, sizeof(Line)))) {
    block_size = size_of(call.block);
    grid_size = size_of(call.grid);
  }

  void run(std::int64_t linear_block) {
    block = index_of(linear_block, call_.grid);
    std::ranges::fill(std::as_writable_bytes(std::span(shared_)), std::byte{GuardedBuffer::kPoison});
    for (std::size_t i = 0; i < threads_.size(); ++i)
      start(threads_[i], index_of(static_cast<std::int64_t>(i), call_.block));
    const std::size_t warps = (threads_.size() + kWarpSize - 1) / kWarpSize;
    do {
      for (std::size_t i = 0; i < warps; ++i) run_warp(in_order(i, warps));
      closed_vote_ = std::exchange(open_vote_, false);
    } while (release(threads_, Thread::State::AtBarrier, "some threads of a block miss a barrier"));
  }

  bool barrier(bool vote) override {
    open_vote_ = open_vote_ || vote;
    pause(Thread::State::AtBarrier);
    return closed_vote_;
  }

  const unsigned* exchange(const void* mine, int bytes) override {
    // Two boards in turn: a lane may post again while others still read the last exchange.
    auto& board = boards_.at(running_->exchanges++ % 2);
    std::memcpy(&board.at(std::size_t{lane} * kExchangeWords), mine, static_cast<std::size_t>(bytes));
    pause(Thread::State::AtExchange);
    return board.data();
  }

  char* global(const void* pointer, int bytes) override {
    const auto address = reinterpret_cast<DeviceAddress>(pointer);
    auto after = allocations_.upper_bound(address);
    if (after == allocations_.begin()) fault("an access to global memory is out of bounds");
    const auto& [base, size] = *--after;
    check_access("global", static_cast<std::int64_t>(address - base), bytes, size);
    return static_cast<char*>(const_cast<void*>(pointer));
  }

  char* shared(unsigned offset, int bytes) override {
    check_access("shared", offset, bytes, call_.dynamic_shared);
    return reinterpret_cast<char*>(shared_.data()) + offset;
  }

  void start_copy(unsigned to, const char* from, int bytes) override {
    running_->copies.push_back(
        {shared(to, bytes), from, static_cast<std::size_t>(bytes), running_->open_group});
    std::memset(running_->copies.back().to, GuardedBuffer::kPoison, running_->copies.back().bytes);
  }

  void commit_copies() override { ++running_->open_group; }

  void wait_copies(int pending) override {
    for (auto& copies = running_->copies;
         !copies.empty() && copies.front().group < running_->open_group - pending; copies.pop_front()) {
      const Thread::Copy& copy = copies.front();
      copy.from != nullptr ? std::memcpy(copy.to, copy.from, copy.bytes)
                           : std::memset(copy.to, 0, copy.bytes);
    }
  }

 private:
  struct alignas(16) Line {
    std::array<char, 16> bytes;
  };

  [[nodiscard]] std::size_t in_order(std::size_t i, std::size_t count) const {
    return order_ == ThreadOrder::Forward ? i : count - 1 - i;
  }

  void start(Thread& fresh, Index index) {
    fresh.index = index;
    fresh.state = Thread::State::Ready;
    fresh.copies.clear();
    fresh.exchanges = 0;
    fresh.context = fiber(std::allocator_arg, stacks_, [this](fiber&& scheduler) {
      scheduler_ = std::move(scheduler);
      try {
        reinterpret_cast<Entry*>(call_.kernel)(this, arguments_.data());
      } catch (const DeviceError&) {
        fault_ = std::current_exception();
      }
      running_->state = Thread::State::Done;
      return std::move(scheduler_);
    });
  }

  void run_warp(std::size_t warp) {
    const auto lanes = std::span(threads_)
                           .subspan(warp * kWarpSize)
                           .first(std::min(kWarpSize, threads_.size() - warp * kWarpSize));
    do {
      for (std::size_t i = 0; i < lanes.size(); ++i) {
        lane = static_cast<unsigned>(in_order(i, lanes.size()));
        running_ = &lanes[lane];
        if (running_->state != Thread::State::Ready) continue;
        thread = running_->index;
        running_->context = std::move(running_->context).resume();
        if (fault_) std::rethrow_exception(fault_);
      }
    } while (release(lanes, Thread::State::AtExchange, "some lanes of a warp miss a warp-wide instruction"));
  }

  /// Lets the threads go on if all wait in `state`. False if none does.
  bool release(std::span<Thread> group, Thread::State state, const char* if_only_some) const {
    const auto waiting = std::ranges::count(group, state, &Thread::state);
    if (waiting == 0) return false;
    if (waiting != std::ssize(group)) fault(if_only_some);
    for (Thread& member : group) member.state = Thread::State::Ready;
    return true;
  }

  void pause(Thread::State state) {
    running_->state = state;
    scheduler_ = std::move(scheduler_).resume();
  }

  void check_access(const char* space, std::int64_t offset, int bytes, std::int64_t size) const {
    if (offset + bytes > size) {
      fault(fmt::format("an access to {} memory is out of bounds: {} bytes at {} of {}", space, bytes, offset,
                        size));
    }
    if (offset % bytes != 0)
      fault(fmt::format("an access to {} memory is misaligned: {} bytes at {}", space, bytes, offset));
  }

  [[noreturn]] void fault(const std::string& what) const {
    throw DeviceError(DeviceError::Cause::Fault,
                      fmt::format("{} (emulated block {},{},{}, thread {},{},{})", what, block.x, block.y,
                                  block.z, thread.x, thread.y, thread.z));
  }

  const Call& call_;
  std::vector<void*> arguments_;
  const Allocations& allocations_;
  ThreadOrder order_;
  boost::context::pooled_fixedsize_stack stacks_{kStackBytes};
  fiber scheduler_;
  std::vector<Thread> threads_;
  Thread* running_ = nullptr;
  std::vector<Line> shared_;
  std::array<std::array<unsigned, kWarpSize * kExchangeWords>, 2> boards_{};
  bool open_vote_ = false;
  bool closed_vote_ = false;
  std::exception_ptr fault_;
};

}  // namespace

void run_blocks(const Call& call, const Allocations& allocations, ThreadOrder order) {
  BlockRunner runner(call, allocations, order);
  const std::int64_t blocks = product(call.grid);
  for (std::int64_t i = 0; i < blocks; ++i) runner.run(order == ThreadOrder::Forward ? i : blocks - 1 - i);
}

}  // namespace kernfit::emulate
