// What makes one bundle serve several shapes.

#include <algorithm>

#include "core/errors.h"
#include "core/ranges.h"
#include "tuner/deploy/assemble.h"

namespace kernfit {
namespace {

using Limits = std::vector<Bundle::Limit>;

/// Whether a kernel with these limits serves the largest run that is within `run`.
bool serves(const Limits& limits, const Limits& run) {
  return std::ranges::all_of(limits, [&](const Bundle::Limit& limit) {
    const auto same = std::ranges::find(run, limit.extent, &Bundle::Limit::extent);
    return same != run.end() && same->most <= limit.most;
  });
}

/// A kernel prefetches the weights of those that run beside it at the sizes that it was tuned for.
/// `choices` has, for each step of the model, its kernels among the assembled steps, in a run's order of
/// preference.
void set_hints(const std::vector<std::vector<std::size_t>>& choices, Built& built) {
  std::vector<Bundle::Step>& steps = built.bundle.steps;
  std::vector<Limits> done;
  for (const Limits& run : mapped(steps, &Bundle::Step::limits)) {
    if (std::ranges::count(done, run) > 0) continue;
    done.push_back(run);
    const auto taken = mapped(choices, [&](const std::vector<std::size_t>& kernels) {
      return *std::find_if(kernels.begin(), kernels.end() - 1,
                           [&](std::size_t i) { return serves(steps[i].limits, run); });
    });
    const auto hinted = mapped(taken, [&](std::size_t step) { return built.hinted[step]; });
    for (const auto& [position, argument, word] : hints_of(hinted, built.l2_bytes, {})) {
      if (steps[taken[position]].limits == run) steps[taken[position]].arguments[argument].value = word;
    }
  }
}

void renumber_modules(Bundle::Step& step, std::size_t first) {
  step.module += first;
  for (Bundle::Step& variant : step.variants) renumber_modules(variant, first);
}

}  // namespace

void fold_variants(Built& built) {
  Bundle& bundle = built.bundle;
  std::vector<Bundle::Layer> layers;
  std::vector<std::size_t> folded_layer;
  for (Bundle::Layer& layer : bundle.layers) {
    if (built.choices[folded_layer.size()] == 0) {
      layers.push_back(std::move(layer));
    } else {
      layers.back().kernels_for.push_back(layer.kernels_for.front());
    }
    folded_layer.push_back(layers.size() - 1);
  }
  std::vector<std::vector<std::size_t>> choices;
  std::vector<std::vector<Access>> accesses;
  for (std::size_t i = 0, first = 0, launch = 0; i < bundle.steps.size(); ++i, ++launch) {
    const std::size_t layer = bundle.steps[i].layer;
    if (i > 0 && layer != bundle.steps[i - 1].layer) launch = 0;
    if (built.choices[layer] == 0) {
      if (launch == 0) first = choices.size();
      choices.emplace_back();
      accesses.emplace_back();
    }
    // The kernel for the largest sizes comes first here, and last in a run's order.
    std::vector<std::size_t>& kernels = choices[first + launch];
    kernels.insert(kernels.end() - (kernels.empty() ? 0 : 1), i);
    std::ranges::copy(built.accesses[i], std::back_inserter(accesses[first + launch]));
  }
  set_hints(choices, built);

  const std::vector<std::vector<std::size_t>> after = dependencies_of(accesses);
  std::vector<Bundle::Step> steps;
  for (const std::vector<std::size_t>& kernels : choices) {
    auto variants = mapped(kernels, [&](std::size_t i) {
      Bundle::Step step = std::move(bundle.steps[i]);
      step.layer = folded_layer[step.layer];
      step.after.clear();
      return step;
    });
    Bundle::Step& step = steps.emplace_back(std::move(variants.back()));
    variants.pop_back();
    step.variants = std::move(variants);
    step.limits.clear();
    step.after = after[steps.size() - 1];
  }
  bundle.layers = std::move(layers);
  bundle.steps = std::move(steps);
  built.accesses = std::move(accesses);
  built.hinted.clear();
  built.choices.assign(bundle.layers.size(), 0);
}

void add_shape(Built& built, Built other) {
  Bundle& bundle = built.bundle;
  Bundle& added = other.bundle;
  if (!have_like_tensors(bundle, added))
    throw InputError("--also-shape: the model's outputs have other ranks at that shape");
  // The other's weights begin with all that were there, and the code of both follows them.
  const auto data = std::make_shared<std::string>(added.data);
  for (Bundle::Module& module : bundle.modules) {
    for (Bundle::Span* span : {&module.cubin, &module.source, &module.header}) {
      if (span->offset >= bundle.weights.size) span->offset += std::ssize(*data) - bundle.weights.size;
    }
  }
  data->append(bundle.data.substr(static_cast<std::size_t>(bundle.weights.size)));
  for (Bundle::Step& step : added.steps) renumber_modules(step, bundle.modules.size());
  bundle.modules.insert(bundle.modules.end(), added.modules.begin(), added.modules.end());
  bundle.weights = added.weights;
  bundle.data = *data;
  bundle.owner = data;
  bundle.state_bytes = added.state_bytes;
  bundle.cuda = std::max(bundle.cuda, added.cuda);
  if (bundle.device.empty())
    std::tie(bundle.device, bundle.sm_count) = std::tie(added.device, added.sm_count);
  if (added.arena_bytes > bundle.arena_bytes) built.memory = other.memory;
  bundle.arena_bytes = std::max(bundle.arena_bytes, added.arena_bytes);
  built.constants = std::move(other.constants);
  std::ranges::move(other.notices, std::back_inserter(built.notices));
  added.data = {};
  added.owner.reset();
  bundle.other_shapes.push_back(std::move(added));
}

}  // namespace kernfit
