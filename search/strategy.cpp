#include "search/strategy.h"

#include <deque>

#include "core/text.h"
#include "search/sampler.h"

namespace kernfit {
namespace {

const std::vector<std::string> kNames = {"bayes", "random", "exhaustive"};

/// Learns nothing from its answers. Spaces take turns.
class BlindSearch final : public Strategy {
 public:
  BlindSearch(std::vector<Space> spaces, std::optional<Random> random)
      : spaces_(std::move(spaces)), taken_(spaces_.size()), random_(random) {
    for (const Space& space : spaces_) {
      turns_.push_back(samplers_.size());
      samplers_.emplace_back(space);
    }
  }

  std::optional<Config> propose() override {
    while (!turns_.empty()) {
      const std::size_t i = turns_.front();
      turns_.pop_front();
      const std::optional<Point> point =
          random_ ? samplers_[i].draw_new(taken_[i], *random_) : samplers_[i].next_new(taken_[i]);
      if (!point) continue;
      turns_.push_back(i);
      taken_[i].insert(*point);
      return spaces_[i].config_of(*point);
    }
    return std::nullopt;
  }

  void report(const Config& config, std::optional<double> /*time_us*/) override { skip(config); }

  void skip(const Config& config) override {
    for (std::size_t i = 0; i < spaces_.size(); ++i) {
      if (auto point = spaces_[i].values_of(config)) taken_[i].insert(std::move(*point));
    }
  }

 private:
  std::vector<Space> spaces_;
  std::vector<Sampler> samplers_;
  std::vector<std::set<Point>> taken_;
  /// The spaces that have points left.
  std::deque<std::size_t> turns_;
  /// Nothing for a search in order.
  std::optional<Random> random_;
};

}  // namespace

std::string_view to_string(StrategyKind kind) { return kNames.at(static_cast<std::size_t>(kind)); }

StrategyKind parse_strategy(std::string_view name) {
  const std::string key = name_key(name);
  // The second name of each is Kernel Tuner's.
  if (key == "bayes" || key == "bayesopt" || key == "default") return StrategyKind::Bayes;
  if (key == "random" || key == "randomsample") return StrategyKind::Random;
  if (key == "exhaustive" || key == "bruteforce") return StrategyKind::Exhaustive;
  throw input_error("unknown strategy '{}'; {}", printable(name), suggest(name, kNames));
}

std::unique_ptr<Strategy> make_strategy(StrategyKind kind, std::vector<Space> spaces, std::uint64_t seed,
                                        const Correction& correction) {
  if (kind == StrategyKind::Bayes) return make_bayes_search(std::move(spaces), seed, correction);
  return std::make_unique<BlindSearch>(
      std::move(spaces), kind == StrategyKind::Random ? std::optional(Random(seed)) : std::nullopt);
}

}  // namespace kernfit
