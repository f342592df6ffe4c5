#include "kernels/ops/pool2d/pool2d.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "kernels/ops/references.h"
#include "kernels/ops/slices.h"

namespace kernfit {
namespace {

WorkloadNames names_of(const Pool2d& pool) {
  const std::string_view mode = pool.average ? "avg" : "max";
  const std::string text = fmt::format(
      "pool2d:mode={},n={},c={},h={},w={},{},ceil={:d},count_pad={:d},dtype={},layout=nhwc", mode, pool.n,
      pool.c, pool.h, pool.w, window_text(pool), pool.ceil, pool.count_pad, type_key(pool.dtype));
  return {"pool2d", text, text,
          fmt::format("pool2d {} {}x{}x{}x{} {} {}", mode, pool.n, pool.c, pool.h, pool.w, window_label(pool),
                      type_key(pool.dtype))};
}

class PoolOperation final : public Operation {
 public:
  explicit PoolOperation(const Pool2d& pool)
      : Operation(names_of(pool), {.dtype = pool.dtype, .reads_all_inputs = pool.reads_every_pixel()},
                  {pool_family(pool)}, pool),
        pool_(pool) {}

  [[nodiscard]] Program program() const override {
    return loop_nest(buffers(), {{"n", pool_.n}, {"p", pool_.p()}, {"q", pool_.q()}, {"c", pool_.c}},
                     {{"r", pool_.r}, {"s", pool_.s}});
  }

  [[nodiscard]] OperationPtr with_pitches(const Pitches& pitches) const override {
    Pool2d sliced = pool_;
    sliced.pitches = pitches;
    return make_pool2d(sliced);
  }

  [[nodiscard]] Check check(CheckKind /*kind*/, std::uint32_t seed) const override {
    return random_inputs(buffers(), seed, 1,
                         pool_.average ? Tolerance{1e-6F, last_places(pool_.output_type())} : Tolerance{});
  }

  [[nodiscard]] Reference reference() const override {
    std::vector<Routine::Constant> constants = pool_constants(pool_);
    constants.push_back({"input_type", static_cast<int>(pool_.dtype)});
    return naive_reference(buffers(), {"kernels/ops/pool2d/pool_reference.cuh", "pool_output",
                                       buffers().back().elements(), std::move(constants)});
  }

  [[nodiscard]] double expected(const HostInputs& inputs, std::int64_t index) const override {
    const HostInput& input = inputs["input"];
    const std::int64_t line = index / pool_.c / pool_.q();
    std::vector<double> values;
    double padded = 0;
    for (std::int64_t tap = 0; tap < pool_.r * pool_.s; ++tap) {
      const std::int64_t y =
          line % pool_.p() * pool_.stride_y + tap / pool_.s * pool_.dilation_y - pool_.pad_top;
      const std::int64_t x =
          index / pool_.c % pool_.q() * pool_.stride_x + tap % pool_.s * pool_.dilation_x - pool_.pad_left;
      if (y < pool_.h + pool_.pad_bottom && x < pool_.w + pool_.pad_right) ++padded;
      if (y >= 0 && y < pool_.h && x >= 0 && x < pool_.w)
        values.push_back(input(((line / pool_.p() * pool_.h + y) * pool_.w + x) * pool_.c + index % pool_.c));
    }
    if (values.empty()) return 0;
    if (!pool_.average) return std::ranges::max(values);
    return std::accumulate(values.begin(), values.end(), 0.0) /
           (pool_.count_pad ? padded : static_cast<double>(values.size()));
  }

 private:
  [[nodiscard]] std::vector<Buffer> buffers() const {
    return {{"input", BufferRole::Input, pool_.dtype, {pool_.n, pool_.h, pool_.w, pool_.c}},
            {"output", BufferRole::Output, pool_.output_type(), {pool_.n, pool_.p(), pool_.q(), pool_.c}}};
  }

  Pool2d pool_;
};

}  // namespace

OperationPtr make_pool2d(Pool2d pool) {
  require_range("n", pool.n, 1, kMostElements);
  require_sizes({{"c", pool.c}});
  require_ranges(pool);
  if (pool.p() < 1 || pool.q() < 1) require_fit(pool);
  require_indexable("input", {pool.n, pool.h, pool.w, pool.c});
  require_indexable("output", {pool.n, pool.p(), pool.q(), pool.c});
  require_range("r times s", pool.r * pool.s, 1, kLargestSide);
  for (const std::int64_t span : {pool.window_height(), pool.window_width()})
    require_range("dilation times size", span, 1, kLargestSide);
  pool.count_pad = pool.count_pad && pool.average;
  pool.dtype = storage_type(pool.dtype);
  return on_slices(std::make_shared<PoolOperation>(pool), pool.pitches);
}

OperationPtr parse_pool2d(std::string_view text) {
  const WorkloadKeys keys(text, Pitches::keys(window_keys({"mode", "n", "c", "ceil", "count_pad", "dtype"})));
  return make_pool2d({parse_window(keys), keys.integer("n", 1), keys.integer("c"),
                      keys.choice("mode", {"max", "avg", "average"}) > 0, keys.yes("ceil"),
                      keys.yes("count_pad"), keys.any_dtype("dtype"), Pitches::parse(keys)});
}

}  // namespace kernfit
