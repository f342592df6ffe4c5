// Chooses the kernels of layers that have a range of sizes, from those that were tuned at some of them.

#include <algorithm>

#include "core/arithmetic.h"
#include "tuner/deploy/kernels.h"

namespace kernfit {
namespace {

using lowering::Network;
using Point = RangedWorkload::Point;

/// A kernel for larger sizes that is within this of another's time takes that one's place.
constexpr double kNoise = 1.02;
/// Kernels that pack their weights otherwise may add this share to the model's.
constexpr double kRoomForPackings = 0.25;
/// The trials of a size that are searched for one whose packing is there already.
constexpr std::size_t kMostTrials = 30;

struct Option {
  Point point;
  Kernel kernel;
  /// Equal for kernels that share their weights.
  std::string packing;
  std::int64_t packed_bytes = 0;
};

struct RangedLayer {
  const Network::Job* job = nullptr;
  const RangedWorkload* workload = nullptr;
  std::int64_t count = 0;
  /// Weights that are not constant would be packed anew in every run, for each packing.
  bool has_constant_weights = true;
  /// The first is for the largest sizes.
  std::vector<Option> chosen;
  std::set<std::string> packings;
};

/// A size's winner, and its fastest kernel that packs the weights as the largest size's does.
struct Offer {
  RangedLayer* layer = nullptr;
  Option winner;
  std::optional<Option> without_packing;

  [[nodiscard]] double gain_per_byte() const {
    const Option& otherwise = without_packing ? *without_packing : layer->chosen.front();
    return (otherwise.kernel.time_us - kNoise * winner.kernel.time_us) / real(winner.packed_bytes + 1);
  }
};

Option option_of(const RangedWorkload& workload, const Point& point, Kernel kernel, Emitted emitted) {
  kernel.plan = std::move(emitted.plan);
  kernel.binary = {std::move(emitted.source)};
  kernel.made_for = workload.keys_at(point);
  for (std::size_t i = 0; i < point.size(); ++i) kernel.limits.push_back({workload.variables()[i], point[i]});
  Option option{point, std::move(kernel)};
  for (const Buffer& buffer : option.kernel.plan.buffers) {
    if (!buffer.packing) continue;
    option.packing += buffer.packing->source + key_of(*buffer.packing);
    option.packed_bytes += buffer.bytes();
  }
  return option;
}

/// Its point, for a kernel that can take the largest size's place in the CUDA graph.
std::optional<Option> option_from(const Record& record, const Operation& operation, const RangedLayer& layer,
                                  const Target& target) {
  const std::optional<Point> point = layer.workload->point_of(operation.workload());
  if (!point || !record.time_us() || !is_in(operation.spaces(target), record.config)) return std::nullopt;
  Outcome<Emitted> outcome = layer.workload->emit(operation, operation.schedule(record.config), target);
  auto* emitted = std::get_if<Emitted>(&outcome);
  if (emitted == nullptr || emitted->plan.launches.size() != layer.chosen.front().kernel.plan.launches.size())
    return std::nullopt;
  Kernel kernel{.config = record.config, .time_us = record.time_us().value_or(0)};
  if (record.context.mode == Mode::Measured) kernel.measured = record.context;
  return option_of(*layer.workload, *point, std::move(kernel), std::move(*emitted));
}

std::optional<Offer> offer_for(const Record& winner, RangedLayer& layer, const KernelSources& sources) {
  const OperationPtr operation = parse_workload(winner.context.workload);
  std::vector<Record> trials = sources.log->trials(winner.context);
  std::erase_if(trials, [](const Record& trial) { return !trial.time_us(); });
  std::ranges::sort(trials, {}, &Record::time_us);
  trials.resize(std::min(trials.size(), kMostTrials));
  trials.insert(trials.begin(), winner);
  std::optional<Offer> offer;
  for (const Record& trial : trials) {
    std::optional<Option> option = option_from(trial, *operation, layer, sources.measurement.target);
    if (!option) continue;
    if (!offer) offer = Offer{&layer, *option};
    if (option->packing != layer.chosen.front().packing) continue;
    offer->without_packing = std::move(option);
    break;
  }
  return offer;
}

std::vector<Offer> offers_for(std::map<std::string, RangedLayer>& layers, const KernelSources& sources) {
  if (sources.log == nullptr) return {};
  std::multimap<std::string, RangedLayer*> users;
  std::set<std::string> workloads;
  for (const Record& record : sources.log->winners({})) {
    if (!workloads.insert(record.context.workload).second) continue;
    for (auto& [key, layer] : layers) {
      if (layer.workload->point_of(record.context.workload)) users.emplace(record.context.workload, &layer);
    }
  }
  std::erase_if(workloads, [&](const std::string& workload) { return !users.contains(workload); });
  const ChosenWinners winners = winners_for(workloads, sources);
  std::vector<Offer> offers;
  for (const auto& [workload, layer] : users) {
    const auto winner = winners.by_workload.find(workload);
    // Times from unlike devices, or predicted and measured ones, do not compare.
    const std::optional<Context>& largest = layer->chosen.front().kernel.measured;
    if (winner == winners.by_workload.end() || workload == layer->job->operation->workload() ||
        (largest ? winner->second.context.device != largest->device
                 : winner->second.context.mode == Mode::Measured))
      continue;
    if (std::optional<Offer> offer = offer_for(winner->second, *layer, sources))
      offers.push_back(std::move(*offer));
  }
  return offers;
}

void take_within_room(std::vector<Offer> offers, std::int64_t room) {
  std::ranges::stable_sort(offers, std::greater(), &Offer::gain_per_byte);
  for (Offer& offer : offers) {
    RangedLayer& layer = *offer.layer;
    const std::int64_t bytes = layer.count * offer.winner.packed_bytes;
    const bool is_worth_room = layer.has_constant_weights && offer.gain_per_byte() > 0 && bytes <= room;
    if (is_worth_room && layer.packings.insert(offer.winner.packing).second) room -= bytes;
    if (layer.packings.contains(offer.winner.packing)) {
      layer.chosen.push_back(std::move(offer.winner));
    } else if (offer.without_packing) {
      layer.chosen.push_back(std::move(*offer.without_packing));
    }
  }
}

/// Keeps the kernels that win somewhere, the fastest first.
void drop_beaten(std::vector<Option>& options) {
  std::ranges::sort(options, std::greater(), &Option::point);
  std::vector<Option> kept;
  for (Option& option : options) {
    const auto beats = [&](const Option& larger) {
      return larger.kernel.time_us <= kNoise * option.kernel.time_us &&
             std::ranges::equal(larger.point, option.point, std::greater_equal());
    };
    if (std::ranges::none_of(kept, beats)) kept.push_back(std::move(option));
  }
  std::ranges::stable_sort(kept.begin() + 1, kept.end(), {},
                           [](const Option& one) { return one.kernel.time_us; });
  options = std::move(kept);
}

Option largest_of(const RangedLayer& layer, const Kernel& tuned, const Target& target) {
  const Operation& operation = *layer.job->operation;
  if (!is_in(operation.spaces(target), tuned.config))
    throw NotTuned(
        fmt::format("{} was tuned by an earlier release, whose kernel takes no range of sizes; tune it again",
                    layer.job->name));
  Outcome<Emitted> outcome = layer.workload->emit_for_all(operation.schedule(tuned.config), target);
  if (const auto* rejection = std::get_if<Rejection>(&outcome))
    throw NotTuned(fmt::format("{} does not fit {}: {}", layer.job->name, target.name, cause_of(*rejection)));
  return option_of(*layer.workload, layer.workload->largest(), tuned, std::get<Emitted>(std::move(outcome)));
}

void compile(std::map<std::string, RangedLayer>& layers, const MeasurementContext& measurement,
             KernelChoices& kernels) {
  std::vector<CompilePool::Result> compiling;
  for (const auto& [key, layer] : layers) {
    for (const Option& option : layer.chosen) {
      if (measurement.pool) compiling.push_back(measurement.pool->submit(option.kernel.binary.source));
    }
  }
  auto next = compiling.begin();
  for (auto& [key, layer] : layers) {
    for (Option& option : layer.chosen) {
      option.kernel.toolchain = measurement.toolchain.name();
      if (measurement.pool) {
        const Outcome<VerifiedBinary> built = measurement.verify(option.kernel.plan, std::move(*next++));
        const auto* rejection = std::get_if<Rejection>(&built);
        if (rejection != nullptr && kernels[key].empty())
          throw NotTuned(fmt::format("{} does not fit {} at {}: {}", layer.job->name, measurement.target.name,
                                     option.kernel.made_for, cause_of(*rejection)));
        if (rejection != nullptr) continue;
        option.kernel.binary = std::get<VerifiedBinary>(built).binary();
      }
      kernels[key].push_back(std::move(option.kernel));
    }
  }
}

}  // namespace

void add_ranged_kernels(const Network& network, const KernelSources& sources, KernelChoices& kernels) {
  std::map<std::string, RangedLayer> layers;
  std::set<lowering::StorageId> constants;
  const auto is_constant = [&](lowering::StorageId id) {
    return network.storages[id].kind == Network::Storage::Kind::Constant;
  };
  for (const Network::Job& job : network.jobs) {
    for (const auto& buffer : job.buffers) {
      if (is_constant(buffer.second.storage)) constants.insert(buffer.second.storage);
    }
    const std::optional<RangedWorkload>& ranged = job.ranged;
    if (!ranged) continue;
    RangedLayer& layer = layers.try_emplace(job.key(), RangedLayer{&job, &*ranged}).first->second;
    ++layer.count;
    if (job.buffers.contains("weight") && !is_constant(job.buffers.at("weight").storage))
      layer.has_constant_weights = false;
  }
  if (layers.empty()) return;
  for (auto& [key, layer] : layers) {
    layer.chosen = {
        largest_of(layer, kernels.at(layer.job->operation->workload()).front(), sources.measurement.target)};
    layer.packings = {layer.chosen.front().packing, ""};
  }
  std::int64_t weight_bytes = 0;
  for (const lowering::StorageId id : constants)
    weight_bytes += network.storages[id].elements * size_of(network.storages[id].dtype);
  take_within_room(offers_for(layers, sources),
                   static_cast<std::int64_t>(kRoomForPackings * real(weight_bytes)));
  for (auto& [key, layer] : layers) drop_beaten(layer.chosen);
  compile(layers, sources.measurement, kernels);
}

}  // namespace kernfit
