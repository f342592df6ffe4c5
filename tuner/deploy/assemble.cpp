#include "tuner/deploy/assemble.h"

#include <cstring>
#include <set>
#include <utility>

#include "core/arithmetic.h"
#include "core/hash.h"
#include "core/text.h"
#include "kernels/ir/l2_hints.h"
#include "model/lowering/lower_model.h"

namespace kernfit {
namespace {

using lowering::Network;
using lowering::StorageId;
using Kind = Network::Storage::Kind;
using Region = Bundle::Region;

/// Programmatic dependent launch needs griddepcontrol.
constexpr std::int64_t kFirstDependentLaunchArch = 90;

std::int64_t bytes_of(const Network::Storage& storage) { return storage.elements * size_of(storage.dtype); }

/// The name of the buffer that an argument is, or is a map of.
std::string buffer_behind(const std::string& argument, const Plan& plan) {
  const TensorMap* map = plan.map(argument);
  return map != nullptr ? map->buffer : argument;
}

bool is_written(const std::string& buffer, const Plan& plan) {
  const BufferRole role = std::ranges::find(plan.buffers, buffer, &Buffer::name)->role;
  return role != BufferRole::Input && role != BufferRole::Packed;
}

/// 12090 for "nvrtc 12.9".
std::int64_t release_of(std::string_view name) { return cuda_version_of(name.substr(name.rfind(' ') + 1)); }

/// Gives the offset. Equal parts are stored once.
class Blob {
 public:
  std::int64_t add(std::string_view part) {
    const auto [known, is_new] = offsets.try_emplace(checksum(part), std::ssize(bytes));
    if (is_new)
      bytes.append(part).resize(static_cast<std::size_t>(round_up(std::ssize(bytes), Bundle::kAlignment)));
    return known->second;
  }

  std::string bytes;
  /// By checksum.
  std::map<std::string, std::int64_t> offsets;
};

class Assembler {
 public:
  Assembler(Network network, const KernelSources& sources, KernelChoices choices)
      : network_(std::move(network)),
        measurement_(sources.measurement),
        dependent_launch_(sources.overlap && measurement_.target.arch >= kFirstDependentLaunchArch),
        tuned_(std::move(choices)) {
    if (sources.earlier == nullptr) return;
    const Bundle& earlier = sources.earlier->bundle;
    blob_ = {std::string(earlier.bytes_of(earlier.weights)), sources.earlier->constants};
    bundle().state_bytes = earlier.state_bytes;
  }

  Built run(const HintPolicy& hints) && {
    for (Network::Job& job : std::exchange(network_.jobs, {})) {
      if (job.operation) {
        add_tuned(job);
      } else {
        network_.jobs.push_back(std::move(job));
      }
    }
    built_.choices.resize(network_.jobs.size());
    find_kernels();
    lay_out();
    for (std::size_t i = 0; i < network_.jobs.size(); ++i) add_layer(network_.jobs[i], *kernels_[i]);
    for (std::size_t step = 0; auto& after : dependencies_of(built_.accesses))
      bundle().steps[step++].after = std::move(after);
    set_hints(hints);
    for (const Network::Port& port : network_.inputs) bundle().inputs.push_back(tensor_of(port));
    for (const Network::Port& port : network_.outputs) bundle().outputs.push_back(tensor_of(port));
    bundle().ranges = network_.ranges;
    bundle().guards = mapped(network_.guards, &Network::Guard::message);
    if (network_.status) bundle().status_offset = homes_.at(*network_.status).value;
    describe_target();
    const auto data = std::make_shared<const std::string>(std::move(blob_.bytes));
    bundle().data = *data;
    bundle().owner = data;
    return std::move(built_);
  }

 private:
  Bundle& bundle() { return built_.bundle; }

  void add_tuned(const Network::Job& job) {
    for (std::size_t choice = 0; const Kernel& kernel : tuned_.at(job.key())) {
      Network::Job copy = job;
      add_workspaces(copy, kernel.plan);
      built_.choices.resize(network_.jobs.size());
      built_.choices.push_back(choice++);
      network_.jobs.push_back(std::move(copy));
    }
  }

  /// A layer's finalists mostly pack its weights alike.
  StorageId packed_constant(StorageId source, const Packing& packing) {
    const auto [known, is_new] = packed_.try_emplace(fmt::format("{} {}", source, key_of(packing)));
    if (is_new) known->second = network_.add_constant(pack(network_.storages[source].data, packing)).storage;
    return known->second;
  }

  /// Weights that are not constant get a job of their own, which packs them on every run.
  void add_workspaces(Network::Job& job, const Plan& plan) {
    network_.current_name = "the weights of " + job.name;
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.packing) {
        const StorageId source = job.buffers.at(buffer.packing->source).storage;
        const Network::Storage& storage = network_.storages[source];
        lowering::Value weights{.dtype = storage.dtype,
                                .view = Strided::dense(buffer.packing->view),
                                .storage = source,
                                .stored = storage.dtype};
        weights.view.offset = job.buffers.at(buffer.packing->source).byte / size_of(storage.dtype);
        job.buffers[buffer.name] = {
            storage.kind == Kind::Constant
                ? packed_constant(source, *buffer.packing)
                : network_.compute(lowering::packed(network_, weights, *buffer.packing)).storage};
      } else if (buffer.role == BufferRole::Scratch || buffer.role == BufferRole::Zeroed) {
        const StorageId workspace =
            network_
                .add_storage(buffer.role == BufferRole::Zeroed ? Kind::State : Kind::Activation, buffer.dtype,
                             buffer.shape)
                .storage;
        job.buffers[buffer.name] = {workspace};
        workspaces_.insert(workspace);
      }
    }
  }

  void find_kernels() {
    std::vector<const Network::Job*> jobs;
    for (const Network::Job& job : network_.jobs) {
      if (!job.operation) jobs.push_back(&job);
    }
    generated_ = generate_kernels(jobs, network_, measurement_);
    for (std::size_t next = 0; const Network::Job& job : network_.jobs)
      kernels_.push_back(job.operation ? &tuned_.at(job.key())[built_.choices[kernels_.size()]]
                                       : generated_[next++].get());
  }

  /// With the storage as a space of its own, whose addresses are the channels of a pixel.
  [[nodiscard]] Access channels_of(const Network::Place& place, bool writes) const {
    const Network::Storage& storage = network_.storages[place.storage];
    const auto space = static_cast<std::int64_t>(place.storage);
    const std::int64_t first = place.pitch > 0 ? place.byte / size_of(storage.dtype) % place.pitch : 0;
    if (place.pitch == 0 || place.pitch != storage.pitch || first + place.channels > place.pitch)
      return {space, 0, std::max<std::int64_t>(storage.pitch, 1), writes};
    return {space, first, first + place.channels, writes};
  }

  /// For each job, the storages that its launches take, each as a space of its own.
  [[nodiscard]] std::vector<std::vector<Access>> uses() const {
    std::vector<std::vector<Access>> used(kernels_.size());
    for (std::size_t job = 0; job < kernels_.size(); ++job) {
      const Plan& plan = kernels_[job]->plan;
      for (const Launch& launch : plan.launches) {
        for (const std::string& name : launch.arguments) {
          if (plan.scalar(name) != nullptr) continue;
          const std::string buffer = buffer_behind(name, plan);
          used[job].push_back(channels_of(network_.jobs[job].buffers.at(buffer), is_written(buffer, plan)));
        }
      }
    }
    return used;
  }

  [[nodiscard]] std::map<StorageId, Lifetime> lifetimes() const {
    const std::vector<std::vector<Access>> used = uses();
    const std::vector<std::size_t> beside = last_independent_of(used);
    std::map<StorageId, Lifetime> found;
    for (std::size_t job = 0; job < used.size(); ++job) {
      for (const Access& access : used[job]) {
        const auto id = static_cast<StorageId>(access.space);
        Lifetime& lifetime = found
                                 .try_emplace(id, Lifetime{bytes_of(network_.storages[id]), job, job,
                                                           workspaces_.contains(id)})
                                 .first->second;
        lifetime.last = job;
        lifetime.last_beside = std::max(lifetime.last_beside, beside[job]);
      }
    }
    return found;
  }

  void lay_out() {
    std::vector<Lifetime> activations;
    for (const auto& [id, lifetime] : lifetimes()) {
      Network::Storage& storage = network_.storages[id];
      if (storage.kind == Kind::Activation) {
        homes_[id] = {Region::Arena, std::ssize(activations)};
        activations.push_back(lifetime);
      } else if (storage.kind == Kind::Constant) {
        homes_[id] = {Region::Weights, blob_.add(std::exchange(storage.data, {}).bytes)};
      } else if (storage.kind == Kind::State) {
        homes_[id] = {Region::State,
                      std::exchange(bundle().state_bytes,
                                    bundle().state_bytes + round_up(lifetime.bytes, Bundle::kAlignment))};
      } else {
        homes_[id] = {storage.kind == Kind::Input ? Region::Input : Region::Output,
                      static_cast<std::int64_t>(storage.number)};
      }
    }
    built_.memory = plan_memory(activations, Bundle::kAlignment);
    for (auto& [id, home] : homes_) {
      if (home.region == Region::Arena)
        home.value = built_.memory.offsets[static_cast<std::size_t>(home.value)];
    }
    bundle().weights = {0, std::ssize(blob_.bytes)};
    built_.constants = blob_.offsets;
    bundle().arena_bytes = built_.memory.tensor_bytes + built_.memory.workspace_bytes;
  }

  std::size_t module_of(const Binary& binary) {
    const auto [known, is_new] =
        modules_.try_emplace(digest({binary.source, binary.cubin}), bundle().modules.size());
    if (!is_new) return known->second;
    const auto stored = [&](std::string_view part) {
      return Bundle::Span{blob_.add(part), std::ssize(part)};
    };
    // A range has many kernels, most of whose text is the same routines.
    const std::string_view source = binary.source;
    const std::size_t own = network_.ranges.empty() ? 0 : source.rfind("\nstruct ", source.find("_params {"));
    bundle().modules.push_back({stored(binary.cubin), stored(source.substr(own)),
                                own > 0 ? stored(source.substr(0, own)) : Bundle::Span()});
    return known->second;
  }

  Bundle::Argument argument_of(const std::string& name, const Network::Job& job, const Plan& plan) {
    if (job.scalars.contains(name)) return {Region::Word, job.scalars.at(name)};
    if (const Scalar* scalar = plan.scalar(name)) {
      std::uint32_t word = 0;
      std::memcpy(&word, scalar->bytes().data(), sizeof word);
      return {Region::Word, word, std::nullopt, scalar->extent};
    }
    const std::string buffer = buffer_behind(name, plan);
    const Network::Place& place = job.buffers.at(buffer);
    const StorageId id = place.storage;
    const Region region = homes_.at(id).region;
    const std::int64_t home = homes_.at(id).value;
    const bool is_outer = region == Region::Input || region == Region::Output;
    built_.accesses.back().push_back({static_cast<std::int64_t>(region), home,
                                      home + (is_outer ? 1 : bytes_of(network_.storages[id])),
                                      is_written(buffer, plan)});
    if (network_.storages[id].pitch > 0) {
      Access slice = channels_of(place, is_written(buffer, plan));
      // The regions are the spaces from 0 up.
      slice.space = built_.accesses.back().back().shared_buffer = -1 - slice.space;
      built_.accesses.back().push_back(slice);
    }
    const TensorMap* map = plan.map(name);
    return {region, home + place.byte, map != nullptr ? std::optional(*map) : std::nullopt};
  }

  /// A kernel that starts early reads its packed weights at once, so no earlier kernel may be making them.
  [[nodiscard]] bool has_constant_weights(const Network::Job& job, const Plan& plan) const {
    return std::ranges::all_of(plan.buffers, [&](const Buffer& buffer) {
      return !buffer.packing || network_.storages[job.buffers.at(buffer.name).storage].kind == Kind::Constant;
    });
  }

  [[nodiscard]] HintedStep hinted_step(const Network::Job& job, const Launch& launch) const {
    const auto position_of = [&](std::string_view name) -> std::optional<std::size_t> {
      const auto found = std::ranges::find(launch.arguments, name);
      if (found == launch.arguments.end()) return std::nullopt;
      return found - launch.arguments.begin();
    };
    HintedStep step{.backwards = position_of(l2_hints::kBackwards)};
    if (!position_of(l2_hints::kWeights)) return step;
    const StorageId id = job.buffers.at(std::string(l2_hints::kWeights)).storage;
    if (homes_.at(id).region != Region::Weights) return step;
    step.weights = {homes_.at(id).value, bytes_of(network_.storages[id])};
    step.prefetch = position_of(l2_hints::kPrefetchOffset);
    return step;
  }

  void set_hints(const HintPolicy& policy) {
    built_.l2_bytes = dependent_launch_ ? 1024 * measurement_.target.l2_kib : 0;
    for (const auto& [step, argument, word] : hints_of(built_.hinted, built_.l2_bytes, policy))
      bundle().steps[step].arguments[argument].value = word;
  }

  void add_layer(const Network::Job& job, const Kernel& kernel) {
    for (const Launch& launch : kernel.plan.launches) {
      Bundle::Step step{bundle().layers.size(), module_of(kernel.binary), launch};
      step.launch.starts_early =
          launch.starts_early && dependent_launch_ && has_constant_weights(job, kernel.plan);
      step.limits = kernel.limits;
      built_.accesses.emplace_back();
      for (const std::string& name : launch.arguments)
        step.arguments.push_back(argument_of(name, job, kernel.plan));
      built_.hinted.push_back(hinted_step(job, launch));
      bundle().steps.push_back(std::move(step));
    }
    bundle().layers.push_back({job.name, job.operation ? job.operation->workload() : "",
                               !job.operation || kernel.measured.has_value(), operands_of(job), job.nodes,
                               cost_of(job, kernel)});
    if (job.ranged) bundle().layers.back().kernels_for = {kernel.made_for};
  }

  [[nodiscard]] Bundle::Cost cost_of(const Network::Job& job, const Kernel& kernel) const {
    const Target& target = measurement_.target;
    const auto [weights, activations] = network_.bytes_moved(job);
    if (job.operation)
      return {job.operation->flops(), weights, activations, job.operation->roofline_us(target),
              kernel.time_us};
    const std::array traffic = {Buffer{.dtype = DType::U8, .shape = {weights + activations}}};
    return {0, weights, activations, Roofline().bound_us(0, traffic, target),
            estimated_us(job, network_, target)};
  }

  [[nodiscard]] std::vector<Bundle::Operand> operands_of(const Network::Job& job) const {
    std::vector<Bundle::Operand> operands;
    if (!job.operation) return operands;
    for (const Buffer& buffer : job.operation->operands()) {
      const auto& [id, byte, channels, pitch, extent] = job.buffers.at(buffer.name);
      const auto home = homes_.find(id);
      if (home == homes_.end() || home->second.region == Region::Weights || product(buffer.shape) == 0)
        continue;
      operands.push_back({buffer.name,
                          storage_type(buffer.dtype),
                          product(buffer.shape),
                          {home->second.region, home->second.value + byte},
                          channels,
                          pitch,
                          extent});
    }
    return operands;
  }

  [[nodiscard]] Bundle::Tensor tensor_of(const Network::Port& port) const {
    Bundle::Tensor tensor{port.name, port.dtype, port.shape};
    if (!network_.ranges.empty()) tensor.sizes = port.sizes;
    if (!port.count) return tensor;
    tensor.open_axis = static_cast<std::int64_t>(port.count->axis);
    tensor.count_offset = homes_.at(port.count->storage).value;
    return tensor;
  }

  void describe_target() {
    bundle().target = measurement_.target.name;
    bundle().arch = measurement_.target.arch;
    std::set<std::string> devices;
    std::set<std::string> toolchains;
    for (const Kernel* kernel : kernels_) {
      if (!kernel->binary.cubin.empty())
        bundle().cuda = std::max(bundle().cuda, release_of(kernel->toolchain));
      if (!kernel->measured) continue;
      devices.insert(kernel->measured->device);
      toolchains.insert(kernel->measured->toolchain);
    }
    if (devices.size() == 1) {
      const std::string_view device = *devices.begin();
      bundle().device = device.substr(0, device.find(", sm_"));
      const std::string_view rest = device.substr(std::min(device.size(), bundle().device.size() + 1));
      bundle().sm_count = parse_integer(between(rest, ",", "SMs")).value_or(0);
    }
    if (devices.size() > 1)
      built_.notices.push_back(
          fmt::format("the layers were measured on unlike GPUs: {}", printable(joined(devices, "; "))));
    if (measurement_.pool) check_toolchains(toolchains);
  }

  void check_toolchains(const std::set<std::string>& of_records) {
    const std::string used = measurement_.toolchain.name();
    const bool too_new = bundle().cuda / 1000 > measurement_.target.cuda / 1000;
    for (const std::string& toolchain : of_records) {
      if (too_new && release_of(toolchain) / 1000 < bundle().cuda / 1000)
        throw environment_error(
            "the board compiled its layers with {}, and its driver will not load what {} makes "
            "of the kernels between them; add --remote, so that it compiles those too",
            printable(toolchain), used);
      if (toolchain != used)
        built_.notices.push_back(fmt::format(
            "some layers keep the cubins that {} made while tuning, and the rest is compiled with {}",
            printable(toolchain), used));
    }
    if (too_new && of_records.empty()) {
      built_.notices.push_back(fmt::format(
          "{} ships with CUDA {}, whose driver does not load cubins of {}; with --remote, the board compiles",
          measurement_.target.name, cuda_version_text(measurement_.target.cuda), used));
    }
  }

  Network network_;
  const MeasurementContext& measurement_;
  bool dependent_launch_;
  KernelChoices tuned_;
  std::map<std::string, StorageId> packed_;
  std::vector<std::shared_ptr<const Kernel>> generated_;
  /// For each job.
  std::vector<const Kernel*> kernels_;
  std::set<StorageId> workspaces_;
  std::map<StorageId, Bundle::Argument> homes_;
  std::map<std::string, std::size_t> modules_;
  Blob blob_;
  Built built_;
};

}  // namespace

Built assemble(Network network, const KernelSources& sources, KernelChoices choices,
               const HintPolicy& hints) {
  return Assembler(std::move(network), sources, std::move(choices)).run(hints);
}

Built assemble(Network network, const KernelSources& sources) {
  KernelChoices choices = choose_kernels(network, sources);
  Built built = assemble(std::move(network), sources, std::move(choices));
  if (!built.bundle.ranges.empty()) fold_variants(built);
  return built;
}

}  // namespace kernfit
