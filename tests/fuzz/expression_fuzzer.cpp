// Links: kernfit_interop

#include <array>
#include <cstdlib>
#include <optional>

#include "interop/t1/expression.h"

// Any text is refused or evaluated within the limits, and what it gives at a point lies within its bounds for
// a box around that point. The solver would otherwise drop valid configs.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit::python;
  static const std::array<std::string, 2> names = {"a", "b"};
  std::optional<Expression> expression;
  try {
    expression.emplace(std::string_view(data, size), names);
  } catch (const Error&) {
    return 0;
  }
  const Bounds bounds = expression->bounds(std::array{Bounds{-2, 7}, Bounds{1, 64}});
  for (const std::int64_t a : {-2, 0, 3, 7}) {
    for (const std::int64_t b : {1, 5, 64}) {
      try {
        Fuel fuel(200000);
        const Value value = expression->evaluate(std::array<Value, 2>{a, b}, fuel);
        if (!(value.is_true() ? bounds.may_be_true() : bounds.may_be_false())) std::abort();
        if (value.is_number() && (value.number() < bounds.low || value.number() > bounds.high)) std::abort();
      } catch (const Error&) {
        if (!bounds.may_fail) std::abort();
      }
    }
  }
  return 0;
}
