#pragma once

#include <boost/context/fiber.hpp>
#include <functional>
#include <memory>

namespace kernfit::emulate {

/// A function with a stack of its own. It tells AddressSanitizer of its switches, which Boost's builds do
/// not.
class Fiber {
 public:
  Fiber();
  /// Unwinds a function that is still suspended.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// The function runs from the next `resume`. The one before must have ended.
  void start(std::function<void()> function);
  void resume();
  /// From within the function.
  void suspend();

 private:
  struct Stack;

  std::unique_ptr<Stack> stack_;
  boost::context::fiber own_;
  boost::context::fiber caller_;
  const void* caller_stack_ = nullptr;
  std::size_t caller_stack_bytes_ = 0;
  bool abandoned_ = false;
};

}  // namespace kernfit::emulate
