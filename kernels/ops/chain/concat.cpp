#include "kernels/ops/chain/concat.h"

#include <numeric>

#include "core/errors.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/references.h"
#include "kernels/ops/slices.h"

namespace kernfit {
namespace {

using Part = gemm::ConcatLoader::Part;

WorkloadNames names_of(const Concat& concat) {
  const auto both = [&](auto member) {
    return fmt::format("{}x{}", concat.parts[0].*member, concat.parts[1].*member);
  };
  const std::string text = fmt::format("concat:n={},c={},h={},w={},stride={},upsample={},dtype={}", concat.n,
                                       both(&Part::c), both(&Part::h), both(&Part::w), both(&Part::stride),
                                       both(&Part::upsample), type_key(concat.dtype));
  return {"concat", text, text, fmt::format("concat {}+{}", concat.parts[0].c, concat.parts[1].c)};
}

class ConcatOperation final : public Operation {
 public:
  explicit ConcatOperation(const Concat& concat)
      : Operation(names_of(concat),
                  {concat.dtype, false, concat.parts[0].stride * concat.parts[1].stride == 1}, {}, concat),
        concat_(concat) {}

  [[nodiscard]] Program program() const override { return loop_nest(buffers(), {}, {}); }

  [[nodiscard]] OperationPtr with_pitches(const Pitches& pitches) const override {
    Concat sliced = concat_;
    sliced.parts[0].pitch = pitches.input;
    sliced.parts[1].pitch = pitches.second;
    return make_concat(sliced);
  }

  [[nodiscard]] Check check(CheckKind /*kind*/, std::uint32_t seed) const override {
    return random_inputs(buffers(), seed, 1, {});
  }

  [[nodiscard]] Reference reference() const override {
    const auto& [first, second] = concat_.parts;
    return naive_reference(buffers(), {"kernels/ops/chain/concat_reference.cuh",
                                       "concat_element",
                                       buffers().back().elements(),
                                       {{"h", concat_.h()}, {"w", concat_.w()}},
                                       nested_parameters("First", {.constants = first.constants()}) +
                                           nested_parameters("Second", {.constants = second.constants()})});
  }

  [[nodiscard]] double expected(const HostInputs& inputs, std::int64_t index) const override {
    const std::int64_t pixel = index / concat_.c();
    const bool is_first = index % concat_.c() < concat_.parts[0].c;
    const Part& part = is_first ? concat_.parts[0] : concat_.parts[1];
    const std::int64_t y = pixel / concat_.w() % concat_.h() * part.stride / part.upsample;
    const std::int64_t x = pixel % concat_.w() * part.stride / part.upsample;
    const std::int64_t channel = index % concat_.c() - (is_first ? 0 : concat_.parts[0].c);
    return inputs[is_first ? "input" : "second"](
        ((pixel / concat_.w() / concat_.h() * part.h + y) * part.w + x) * part.c + channel);
  }

 private:
  [[nodiscard]] std::vector<Buffer> buffers() const {
    const auto input = [&](const char* name, const Part& part) {
      return Buffer{name, BufferRole::Input, concat_.dtype, {concat_.n, part.h, part.w, part.c}};
    };
    return {
        input("input", concat_.parts[0]),
        input("second", concat_.parts[1]),
        {"output", BufferRole::Output, concat_.dtype, {concat_.n, concat_.h(), concat_.w(), concat_.c()}}};
  }

  Concat concat_;
};

}  // namespace

OperationPtr make_concat(Concat concat) {
  require_range("n", concat.n, 1, kMostElements);
  for (const Part& part : concat.parts) {
    require_sizes(
        {{"c", part.c}, {"h", part.h}, {"w", part.w}, {"stride", part.stride}, {"upsample", part.upsample}});
    require_indexable("input", {concat.n, part.h, part.w, part.c});
    if (part.stride > 1 && part.upsample > 1) throw InputError("key 'upsample' does not go with a stride");
    if (part.resampled(part.h) != concat.h() || part.resampled(part.w) != concat.w())
      throw InputError("keys 'stride' and 'upsample' must bring both images to one size");
  }
  require_indexable("output", {concat.n, concat.h(), concat.w(), concat.c()});
  concat.dtype = storage_type(concat.dtype);
  return on_slices(std::make_shared<ConcatOperation>(concat),
                   {.input = concat.parts[0].pitch, .second = concat.parts[1].pitch});
}

OperationPtr parse_concat(std::string_view text) {
  const WorkloadKeys keys(text,
                          {"n", "c", "h", "w", "stride", "upsample", "dtype", "input_pitch", "second_pitch"});
  const auto part = [&](std::size_t i, const char* pitch) {
    const auto own = [&](const char* key, std::int64_t fallback) {
      return keys.integers(key, fallback, 2)[i];
    };
    return Part{own("c", 0),      own("h", 0),        own("w", own("h", 0)),
                own("stride", 1), own("upsample", 1), keys.integer(pitch, 0)};
  };
  return make_concat(
      {keys.integer("n", 1), {part(0, "input_pitch"), part(1, "second_pitch")}, keys.any_dtype("dtype")});
}

chain::Kernels chain::concat_kernels(Layers layers) {
  const Concat* concat = layers.size() == 2 ? layers[0]->shape<Concat>() : nullptr;
  const Conv2d* conv = concat != nullptr ? layers[1]->shape<Conv2d>() : nullptr;
  if (conv == nullptr || !conv->is_pointwise()) return {};
  gemm::ConcatLoader loader{concat->n, concat->parts};
  for (Part& part : loader.parts) part.pitch = pitch_or(part.pitch, part.c);
  gemm::Gemm gemm = conv2d::gemm_of(*conv);
  gemm.a.loader = loader;
  gemm.a.vector = widest_vector(gemm.a.dtype, std::gcd(loader.parts[0].c, loader.parts[1].c));
  return {1, gemm::all_families(gemm)};
}

}  // namespace kernfit
