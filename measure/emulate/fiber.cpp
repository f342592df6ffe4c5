#include "measure/emulate/fiber.h"

#include <array>

// GCC defines the first. Clang 19 has only the second.
#ifdef __SANITIZE_ADDRESS__
#define KERNFIT_UNDER_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KERNFIT_UNDER_ASAN
#endif
#endif

#ifdef KERNFIT_UNDER_ASAN
#include <sanitizer/common_interface_defs.h>
#endif

namespace kernfit::emulate {
namespace {

#ifdef KERNFIT_UNDER_ASAN
constexpr auto& kStartSwitch = __sanitizer_start_switch_fiber;
constexpr auto& kFinishSwitch = __sanitizer_finish_switch_fiber;
#else
constexpr auto kStartSwitch = [](void** /*saved*/, const void* /*stack*/, std::size_t /*bytes*/) {};
constexpr auto kFinishSwitch = [](void* /*saved*/, const void** /*left_stack*/, std::size_t* /*bytes*/) {};
#endif

struct Abandoned {};

/// Boost's allocator of stacks, for one that exists already.
struct Lent {
  boost::context::stack_context stack;

  [[nodiscard]] boost::context::stack_context allocate() const { return stack; }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

}  // namespace

struct Fiber::Stack {
  std::array<char, std::size_t{96} << 10> bytes;
};

Fiber::Fiber() : stack_(std::make_unique_for_overwrite<Stack>()) {}

Fiber::~Fiber() {
  abandoned_ = true;
  if (own_) resume();
}

void Fiber::start(std::function<void()> function) {
  Lent lent;
  lent.stack.size = sizeof(Stack);
  lent.stack.sp = stack_.get() + 1;
  own_ = boost::context::fiber(std::allocator_arg, lent,
                               [this, function = std::move(function)](boost::context::fiber&& caller) {
                                 kFinishSwitch(nullptr, &caller_stack_, &caller_stack_bytes_);
                                 caller_ = std::move(caller);
                                 try {
                                   if (!abandoned_) function();
                                 } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): it has unwound
                                 }
                                 kStartSwitch(nullptr, caller_stack_, caller_stack_bytes_);
                                 return std::move(caller_);
                               });
}

void Fiber::resume() {
  void* saved = nullptr;
  kStartSwitch(&saved, stack_.get(), sizeof(Stack));
  own_ = std::move(own_).resume();
  kFinishSwitch(saved, nullptr, nullptr);
}

void Fiber::suspend() {
  void* saved = nullptr;
  kStartSwitch(&saved, caller_stack_, caller_stack_bytes_);
  caller_ = std::move(caller_).resume();
  kFinishSwitch(saved, &caller_stack_, &caller_stack_bytes_);
  if (abandoned_) throw Abandoned();
}

}  // namespace kernfit::emulate
