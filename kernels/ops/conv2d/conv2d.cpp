#include "kernels/ops/conv2d/conv2d.h"

#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/references.h"
#include "kernels/ops/slices.h"

namespace kernfit {
namespace {

std::vector<Family> families_of(const Conv2d& conv) {
  const gemm::Gemm merged = conv2d::gemm_of(conv.with_merged_pixels());
  const auto tiled = [&](Family family) {
    // `depthwise` does these better.
    if (conv.group_channels() == 1 && conv.columns() < 8) family.suits = [](const Target&) { return false; };
    return family;
  };
  return {tiled(gemm::mma_family(merged)),
          tiled(gemm::simt_family(merged)),
          conv2d::stem_family(conv),
          conv2d::strip_family(conv),
          conv2d::depthwise_family(conv),
          conv2d::winograd_family(conv),
          gemm::wgmma_family(conv2d::gemm_of(conv)),
          conv2d::wgmma_patch_family(conv),
          conv2d::patch_family(conv),
          tiled(gemm::mma_family(merged, gemm::SplitK::InCluster)),
          tiled(gemm::simt_family(merged, gemm::SplitK::InCluster)),
          tiled(gemm::volta_family(merged)),
          conv2d::stem_family(conv, gemm::MmaKind::Volta),
          conv2d::patch_family(conv, gemm::MmaKind::Volta),
          tiled(gemm::half2_family(merged)),
          conv2d::half2_direct_family(conv),
          tiled(gemm::dp4a_family(merged))};
}

class Conv2dOperation final : public Contraction {
 public:
  explicit Conv2dOperation(const Conv2d& conv)
      : Contraction({"conv2d", conv.text(), text_without_epilogue(conv), "conv2d " + conv.label(),
                     2 * conv.pixels() * conv.k * conv.reduction()},
                    families_of(conv), conv.math,
                    {{conv.n, conv.h, conv.w, conv.c},
                     {conv.k, conv.r, conv.s, conv.group_channels()},
                     {conv.n, conv.p(), conv.q(), conv.k},
                     conv.reduction()},
                    conv.reads_every_pixel(), conv),
        conv_(conv) {}

  [[nodiscard]] Program program() const override {
    Program program = loop_nest(
        buffers(),
        {{"n", conv_.n}, {"p", conv_.p()}, {"q", conv_.q()}, {"g", conv_.groups}, {"k", conv_.columns()}},
        {{"r", conv_.r}, {"s", conv_.s}, {"c", conv_.group_channels()}});
    conv2d::add_winograd_stages(conv_, program);
    return program;
  }

  [[nodiscard]] OperationPtr with_pitches(const Pitches& pitches) const override {
    Conv2d sliced = conv_;
    sliced.pitches = pitches;
    return make_conv2d(sliced);
  }

  [[nodiscard]] Routine fit_routine(const Stage& stage) const override {
    return conv2d::is_winograd_stage(stage) ? conv2d::fit_winograd_stage(conv_, stage)
                                            : Operation::fit_routine(stage);
  }

  [[nodiscard]] Reference reference() const override {
    return reference_from("kernels/ops/conv2d/conv2d_reference.cuh", "conv2d_sum",
                          conv2d_constants(conv_, conv_.p(), conv_.q()));
  }

 private:
  [[nodiscard]] double dot(const HostInput& input, const HostInput& weight,
                           std::int64_t index) const override {
    const std::int64_t channel = index % conv_.k;
    const std::int64_t pixel = index / conv_.k;
    const std::int64_t image = pixel / (conv_.p() * conv_.q());
    const std::int64_t top = pixel / conv_.q() % conv_.p() * conv_.stride_y - conv_.pad_top;
    const std::int64_t left = pixel % conv_.q() * conv_.stride_x - conv_.pad_left;
    const std::int64_t depth = conv_.group_channels();

    double sum = 0;
    for (std::int64_t r = 0; r < conv_.r; ++r) {
      for (std::int64_t s = 0; s < conv_.s; ++s) {
        const std::int64_t y = top + r * conv_.dilation_y;
        const std::int64_t x = left + s * conv_.dilation_x;
        if (y < 0 || y >= conv_.h || x < 0 || x >= conv_.w) continue;
        const std::int64_t inputs =
            ((image * conv_.h + y) * conv_.w + x) * conv_.c + channel / conv_.columns() * depth;
        const std::int64_t weights = ((channel * conv_.r + r) * conv_.s + s) * depth;
        for (std::int64_t c = 0; c < depth; ++c) sum += input(inputs + c) * weight(weights + c);
      }
    }
    return sum;
  }

  Conv2d conv_;
};

}  // namespace

std::vector<Routine::Constant> conv2d_constants(const Conv2d& conv, std::int64_t p, std::int64_t q) {
  return conv.constants({{"c", conv.c}, {"k", conv.k}, {"p", p}, {"q", q}, {"groups", conv.groups}});
}

OperationPtr make_conv2d(const Conv2d& conv) {
  conv.validate();
  return on_slices(std::make_shared<Conv2dOperation>(conv), conv.pitches);
}

OperationPtr parse_conv2d(std::string_view keys) {
  return make_conv2d(Conv2d::parse({keys, Conv2d::keys()}));
}

}  // namespace kernfit
