#include "kernels/ops/conv2d/conv2d.h"

#include <fmt/format.h>

#include "core/text.h"
#include "kernels/ir/tiling.h"
#include "kernels/ops/conv2d/family.h"
#include "kernels/ops/conv2d/reference.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

using conv2d::Family;

const std::vector<Family>& families() {
  static const std::vector<Family> all = {conv2d::mma_family(), conv2d::simt_family(), conv2d::stem_family(),
                                          conv2d::depthwise_family()};
  return all;
}

std::pair<const Family&, std::vector<std::int64_t>> decode(const Config& config) {
  for (const Family& family : families()) {
    if (auto values = Space{std::string(family.name), family.knobs}.values_of(config))
      return {family, *values};
  }
  throw InputError(fmt::format("'{}' is no config of conv2d", printable(to_string(config))));
}

class Conv2dOperation final : public Operation {
 public:
  explicit Conv2dOperation(Conv2d conv) : conv_(std::move(conv)) { conv_.validate(); }

  [[nodiscard]] std::string_view op() const override { return "conv2d"; }
  [[nodiscard]] std::string workload() const override { return conv_.text(); }
  [[nodiscard]] std::string label() const override { return conv_.label(); }
  [[nodiscard]] std::int64_t flops() const override { return 2 * conv_.pixels() * conv_.k * conv_.terms(); }

  [[nodiscard]] std::string core_workload() const override {
    Conv2d bare = conv_;
    bare.epilogue = {};
    return bare.text();
  }

  [[nodiscard]] std::vector<Space> spaces(const Target& target) const override {
    std::vector<Space> suited;
    for (const Family& family : families()) {
      if (!family.suits(conv_, target)) continue;
      const auto estimate = [&family, conv = conv_, target](KnobValues values) -> std::optional<double> {
        const std::optional<KernelCost> cost = family.cost(conv, target, values);
        return cost ? std::optional(estimate_us(*cost, target)) : std::nullopt;
      };
      suited.push_back({std::string(family.name), family.knobs, estimate});
    }
    return suited;
  }

  [[nodiscard]] Schedule schedule(const Config& config) const override {
    const auto [family, values] = decode(config);
    return family.schedule(conv_, values);
  }

  [[nodiscard]] double predict(const Config& config, const Binary& binary,
                               const Target& target) const override {
    const auto [family, values] = decode(config);
    std::optional<KernelCost> cost = family.cost(conv_, target, values);
    if (!cost) throw InputError(fmt::format("'{}' breaks a rule of its space", to_string(config)));
    cost->registers = binary.kernels.at(0).registers;
    cost->spilled = binary.kernels.at(0).stack;
    return estimate_us(*cost, target);
  }

  [[nodiscard]] Program program() const override {
    Program program{.stages = {Stage{.name = "conv2d"}}, .plan = {.buffers = conv2d::tensors(conv_)}};
    Stage& stage = program.stages.front();
    for (const auto& [name, extent] : {std::pair("n", conv_.n),
                                       {"p", conv_.p()},
                                       {"q", conv_.q()},
                                       {"g", conv_.groups},
                                       {"k", conv_.columns()}}) {
      stage.add_loop({.name = name, .extent = extent});
    }
    for (const auto& [name, extent] :
         {std::pair("r", conv_.r), {"s", conv_.s}, {"c", conv_.group_channels()}}) {
      stage.add_loop({.name = name, .extent = extent, .parallel = false});
    }
    return program;
  }

  [[nodiscard]] Routine fit_routine(const Stage& stage) const override {
    std::vector<std::string> names;
    for (const Family& family : families()) {
      if (family.routine == stage.called) return family.fit(conv_, stage);
      names.emplace_back(family.routine);
    }
    throw BrokenRule(fmt::format("conv2d has no such routine; {}", suggest(stage.called, names)));
  }

  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override {
    return conv2d::check(conv_, kind, seed);
  }
  [[nodiscard]] Reference reference() const override { return conv2d::reference(conv_); }
  [[nodiscard]] double expected(const Check& check, std::int64_t index) const override {
    return conv2d::expected(conv_, check, index);
  }

 private:
  Conv2d conv_;
};

}  // namespace

OperationPtr make_conv2d(const Conv2d& conv) { return std::make_shared<Conv2dOperation>(conv); }

OperationPtr parse_conv2d(std::string_view keys) { return make_conv2d(Conv2d::parse(keys)); }

}  // namespace kernfit
