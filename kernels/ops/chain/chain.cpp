#include "kernels/ops/chain/chain.h"

#include <algorithm>
#include <boost/algorithm/string/finder.hpp>
#include <boost/algorithm/string/iter_find.hpp>
#include <cmath>

#include "core/text.h"
#include "kernels/ir/expr.h"
#include "kernels/ops/chain/concat.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/chain/scale.h"
#include "kernels/ops/chain/store.h"
#include "kernels/ops/pool2d/pool2d.h"
#include "kernels/ops/references.h"
#include "kernels/ops/scales.h"

namespace kernfit {
namespace {

constexpr std::string_view kThen = ",then=";

struct Chain {
  std::vector<OperationPtr> layers;
  std::size_t lead = 0;
  Operation::Loops loops;
  Operation::Loops reduced;

  /// What the buffer `name` of a layer is called in the chain.
  [[nodiscard]] std::string name_of(std::size_t layer, const std::string& name) const {
    if (name == "second") return name;
    if (name == "input") return layer == 0 ? name : fmt::format("output_{}", layer - 1);
    const bool keeps_name =
        layer == (name == "weight" || name == "bias" || name == "scales" ? lead : layers.size() - 1);
    return keeps_name ? name : fmt::format("{}_{}", name, layer);
  }

  /// Those of each layer, without the ones between the layers.
  template <class BuffersOf>
  [[nodiscard]] std::vector<Buffer> outer(BuffersOf buffers_of) const {
    std::vector<Buffer> all;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      for (Buffer& buffer : buffers_of(*layers[i])) {
        buffer.name = name_of(i, buffer.name);
        if (!buffer.name.starts_with("output_")) all.push_back(std::move(buffer));
      }
    }
    return all;
  }
};

WorkloadNames names_of(const Chain& chain) {
  std::int64_t flops = 0;
  for (const OperationPtr& layer : chain.layers) flops += layer->flops();
  const auto all = [&](auto name_of, std::string_view between) {
    return joined(
        mapped(chain.layers, [&](const OperationPtr& layer) { return std::invoke(name_of, *layer); }),
        between);
  };
  return {"chain", "chain:" + all(&Tunable::workload, kThen), "chain:" + all(&Tunable::core_workload, kThen),
          all(&Tunable::label, ", then "), flops};
}

/// A layer's output as its buffer would hold it. Each element is computed once.
HostInput remembered(const OperationPtr& layer, HostInputs inputs) {
  auto known = std::make_shared<std::unordered_map<std::int64_t, double>>();
  return
      [layer, known, inputs = std::move(inputs), dtype = layer->operands().back().dtype](std::int64_t index) {
        if (const auto found = known->find(index); found != known->end()) return found->second;
        const double value = layer->expected(inputs, index);
        // Elements of 8 bits come rounded.
        return (*known)[index] = size_of(dtype) == 1
                                     ? value
                                     : expr::converted({.real = value}, DType::F64, storage_type(dtype)).real;
      };
}

class ChainOperation final : public Operation {
 public:
  ChainOperation(const Chain& chain, std::vector<Family> families)
      : Operation(names_of(chain),
                  {chain.layers.back()->roofline().dtype, chain.layers[chain.lead]->roofline().accumulate_f16,
                   std::ranges::all_of(chain.layers,
                                       [](const auto& layer) { return layer->roofline().reads_all_inputs; })},
                  std::move(families), chain),
        chain_(chain) {}

  [[nodiscard]] Program program() const override {
    Program program = chain_.loops.empty() ? Program{{chain_.layers[chain_.lead]->program().stages.back()}}
                                           : loop_nest({}, chain_.loops, chain_.reduced);
    program.plan.buffers = chain_.outer([](const Operation& layer) { return layer.program().plan.buffers; });
    return program;
  }

  [[nodiscard]] std::vector<Buffer> operands() const override {
    return chain_.outer([](const Operation& layer) { return layer.operands(); });
  }

  [[nodiscard]] OperationPtr with_pitches(const Pitches& pitches) const override {
    std::vector<OperationPtr> layers = chain_.layers;
    if (pitches.input != 0 || pitches.second != 0)
      layers.front() = layers.front()->with_pitches({.input = pitches.input, .second = pitches.second});
    if (pitches.residual != 0 || pitches.output != 0)
      layers.back() = layers.back()->with_pitches({0, pitches.residual, pitches.output});
    return layers.front() && layers.back() ? make_chain(layers) : nullptr;
  }

  /// Values between the layers may round the other way than the reference's, so only integers are exact.
  [[nodiscard]] Check check(CheckKind /*kind*/, std::uint32_t seed) const override {
    Check all;
    for (std::uint32_t i = 0; const OperationPtr& layer : chain_.layers) {
      const Check own = layer->check(CheckKind::Random, 4 * seed + i);
      for (const auto& [name, fill] : own.fills) {
        if (name != "input" || i == 0) all.fills[chain_.name_of(i, name)] = fill;
      }
      for (const auto& [name, bytes] : own.contents) all.contents[chain_.name_of(i, name)] = bytes;
      float carried = all.tolerance.absolute + all.tolerance.relative;
      // A pool's or a store's result is as large as its input, and so has that one's relative error.
      const bool keeps_size = layer->op() == "pool2d" || layer->op() == "store";
      if (carried > 0 && !keeps_size && size_of(layer->roofline().dtype) == 1)
        carried = effect_of_a_step(layer->operands().back().dtype);
      all.tolerance = {own.tolerance.absolute + carried * (layer->op() == "layer_norm" ? 4.0F : 1.0F),
                       own.tolerance.relative + (keeps_size ? all.tolerance.relative : 0)};
      ++i;
    }
    // The mean of many pixels would be too near 0 to show anything.
    if (const Pool2d* pool = chain_.layers.front()->shape<Pool2d>())
      all.fills["input"].scale *= std::ldexp(2.0F, std::min(std::ilogb(real(pool->h * pool->w)) / 2, 10));
    return all;
  }

  [[nodiscard]] Reference reference() const override {
    std::vector<ReferenceStep> steps;
    for (const OperationPtr& layer : chain_.layers) {
      ReferenceStep step{layer->reference()};
      for (const Buffer& buffer : step.reference.plan.buffers)
        step.names[buffer.name] = chain_.name_of(steps.size(), buffer.name);
      steps.push_back(std::move(step));
    }
    return in_sequence(program().plan.buffers, steps);
  }

  [[nodiscard]] double expected(const HostInputs& inputs, std::int64_t index) const override {
    if (!inputs.inner)
      inputs.inner = std::make_shared<HostInputs>(inputs_of(chain_.layers.size() - 1, inputs));
    return chain_.layers.back()->expected(*inputs.inner, index);
  }

 private:
  [[nodiscard]] HostInputs inputs_of(std::size_t layer, const HostInputs& all) const {
    HostInputs own{Check()};
    for (const Buffer& buffer : chain_.layers[layer]->program().plan.buffers) {
      if (buffer.role != BufferRole::Input) continue;
      own.buffers[buffer.name] = buffer.name == "input" && layer > 0
                                     ? remembered(chain_.layers[layer - 1], inputs_of(layer - 1, all))
                                     : all[chain_.name_of(layer, buffer.name)];
    }
    return own;
  }

  Chain chain_;
};

/// Whether one's dense output is all of the other's dense input.
bool feeds(const Operation& first, const Operation& second) {
  const Buffer output = first.program().plan.buffers.back();
  const Buffer input = second.program().plan.buffers.front();
  return output.starts_as.empty() && input.name == "input" &&
         input.shape == second.operands().front().shape && output.elements() == input.elements() &&
         output.shape.back() == input.shape.back() && storage_type(output.dtype) == storage_type(input.dtype);
}

}  // namespace

bool chain::is_plain(const Epilogue& epilogue) {
  return !epilogue.has_residual() && epilogue.has(Epilogue::Kind::Bias) == epilogue.starts_with_bias();
}

OperationPtr make_chain(const std::vector<OperationPtr>& layers) {
  // A sum magnifies FP8's coarse roundings beyond any tolerance that would still find a fault.
  if (layers.size() == 2 && layers[1]->roofline().dtype == DType::F8 && layers[0]->flops() > 0 &&
      layers[1]->flops() > 0)
    return nullptr;
  for (const auto kernels_of : {chain::producer_kernels, chain::concat_kernels, chain::second_gemm_kernels,
                                chain::squeeze_kernels, chain::window_kernels, chain::store_kernels}) {
    chain::Kernels kernels = kernels_of(layers);
    if (kernels.families.empty()) continue;
    for (std::size_t i = 1; i < layers.size(); ++i) {
      if (!feeds(*layers[i - 1], *layers[i])) return nullptr;
    }
    return std::make_shared<ChainOperation>(Chain{layers, kernels.lead, kernels.loops, kernels.reduced},
                                            std::move(kernels.families));
  }
  return nullptr;
}

OperationPtr parse_chain(std::string_view text) {
  std::vector<std::string> parts;
  boost::iter_split(parts, text, boost::first_finder(kThen, boost::is_iequal()));
  OperationPtr chain = make_chain(mapped(parts, [](const std::string& part) {
    const std::size_t colon = std::min(part.find(':'), part.size() - 1);
    const std::string op = name_key(part.substr(0, colon));
    if (op == "concat") return parse_concat(part.substr(colon + 1));
    if (op == "store") return parse_store(part.substr(colon + 1));
    return op == "scale" ? parse_scale(part.substr(colon + 1)) : parse_workload(part);
  }));
  if (!chain) {
    throw InputError(
        "no kernel computes these layers together, or one's output is not the next one's input; "
        "docs/operators.md lists the chains");
  }
  return chain;
}

ChainBuffer chain_buffer(const Operation& chain, const std::string& name) {
  const Chain& keys = *chain.shape<Chain>();
  for (std::size_t layer = 0; layer < keys.layers.size(); ++layer) {
    for (const char* own : {"input", "second", "weight", "bias", "scales"}) {
      if (keys.name_of(layer, own) == name) return {layer, own};
    }
  }
  return {keys.layers.size() - 1, name};
}

}  // namespace kernfit
