#include "interop/user_kernel/t1_kernel.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/files.h"
#include "core/text.h"
#include "kernels/ir/cost_model.h"
#include "kernels/verify/launch_limits.h"
#include "kernels/verify/verify.h"
#include "search/strategy.h"
#include "verify/kernel_names.h"
#include "verify/verify_file.h"

namespace kernfit {
namespace {

constexpr std::size_t kReferenceAttempts = 16;

/// Kernel Tuner defines these for every kernel, and kernels that were written for it count on them.
Config with_kernel_tuners_defines(Config defines, const Launch& launch) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    defines.emplace(fmt::format("block_size_{}", "xyz"[axis]), launch.block.at(axis));
    defines.emplace(fmt::format("grid_size_{}", "xyz"[axis]), launch.grid.at(axis));
  }
  defines.emplace("kernel_tuner", std::int64_t{1});
  return defines;
}

/// Gives the launch the kernel's symbol. An argument that fills a variable need not be a parameter too.
void bind(Plan& plan, const KernelResources& kernel) {
  Launch& launch = plan.launches.at(0);
  launch.kernel = kernel.name;
  for (std::size_t i = plan.buffers.size(); i-- > 0;) {
    if (!plan.buffers[i].variable.empty() && std::ssize(launch.arguments) > kernel.parameter_count)
      std::erase(launch.arguments, plan.buffers[i].name);
  }
}

[[noreturn]] void refuse_missing_arguments() {
  throw InputError(
      "KernelSpecification.Arguments is missing or empty; list the kernel's arguments to tune it. --replay "
      "needs none");
}

/// The driver takes the size of each argument from the kernel, so a wrong type would be read as garbage.
std::optional<Rejection> check_arguments(const Plan& plan, const KernelResources& kernel) {
  const std::vector<std::string>& arguments = plan.launches.at(0).arguments;
  if (plan.buffers.empty() && arguments.empty() && kernel.parameter_count > 0) refuse_missing_arguments();
  std::int64_t bytes = 0;
  for (const std::string& name : arguments) {
    const Scalar* scalar = plan.scalar(name);
    const std::int64_t size = scalar != nullptr ? size_of(scalar->dtype) : 8;
    bytes = round_up(bytes, size) + size;
  }
  if (std::ssize(arguments) == kernel.parameter_count && bytes == kernel.parameter_bytes) return std::nullopt;
  return reject(Verdict::MissingBind,
                fmt::format("{} takes {} parameters in {} bytes, and the file gives {} arguments in {}",
                            demangled(kernel.name), kernel.parameter_count, kernel.parameter_bytes,
                            arguments.size(), bytes),
                "give Arguments the number, order and types of the kernel's parameters");
}

}  // namespace

const t1::Kernel& T1Kernel::kernel() const {
  if (!problem_.kernel) throw std::logic_error("the problem was read only to be replayed");
  return *problem_.kernel;
}

std::vector<Config> T1Kernel::reference_configs(std::size_t count) const {
  // Small values tend to be the plain case, and to fit every board.
  std::optional<Config> config = default_config();
  if (!config) config = make_strategy(StrategyKind::Exhaustive, {space()}, 0)->propose();
  const std::unique_ptr<Strategy> others = make_strategy(StrategyKind::Random, {space()}, 0);
  std::vector<Config> configs;
  for (config = config ? config : others->propose(); config && configs.size() < count;
       config = others->propose())
    configs.push_back(*config);
  return configs;
}

std::string T1Kernel::check_notice() const {
  if (!problem_.kernel || kernel().arguments.has_references) return "";
  return fmt::format(
      "{} has no reference outputs, so measured configs are compared with the output of {} ({}), or of "
      "another if that one does not fit the board; an error that they all share goes unseen",
      label(),
      default_config() ? "the default config" : "the first config, for want of a valid default config",
      to_string(reference_configs(1).at(0)));
}

Launch T1Kernel::launch_of(const Config& config) const {
  const auto values = space().values_of(config);
  if (!values) throw input_error("'{}' is no config of {}", printable(to_string(config)), label());
  Launch launch = kernel().sizes.at(*values);
  launch.kernel = kernel().source.kernel_under(config);
  launch.dynamic_shared = saturating_add(launch.dynamic_shared, kernel().arguments.dynamic_shared);
  return launch;
}

double T1Kernel::predict(const Config& config, const Binary& binary, const Target& target) const {
  return predict_launch(launch_of(config), binary, target);
}

double T1Kernel::predict_launch(const Launch& launch, const Binary& binary, const Target& target) const {
  const KernelResources& compiled = binary.kernels.at(0);
  KernelCost cost{.blocks = product(launch.grid),
                  .threads = product(launch.block),
                  .registers = compiled.registers,
                  .shared_bytes = compiled.static_shared + launch.dynamic_shared,
                  .spilled = compiled.stack};
  for (const Buffer& buffer : kernel().arguments.plan.buffers) {
    if (buffer.role == BufferRole::Input) cost.footprint_bytes += static_cast<double>(buffer.bytes());
  }
  cost.l2_bytes = cost.footprint_bytes / static_cast<double>(cost.blocks);
  cost.issue_cycles = cost.l2_bytes / 64;
  cost.trips = 1 + cost.l2_bytes / static_cast<double>(cost.threads) / 64;
  return estimate_us(cost, target);
}

Check T1Kernel::check(CheckKind /*kind*/, std::uint32_t seed) const {
  const t1::KernelArguments& arguments = kernel().arguments;
  Check check = arguments.check;
  // Given references are right for one set of inputs only.
  for (std::uint32_t next = arguments.has_references ? 0 : seed * 256;
       const std::string& name : arguments.unseeded)
    check.fills.at(name).seed = next++;
  return check;
}

Outcome<Emitted> T1Kernel::emit(const Config& config, const Target& target) const {
  if (!problem_.kernel) return Emitted{{}, t1::define_lines(config)};
  const Launch launch = launch_of(config);
  const Config defines = kernel().is_kernel_tuners ? with_kernel_tuners_defines(config, launch) : config;
  return emit_launch(launch, kernel().source.under(defines), target);
}

Outcome<Emitted> T1Kernel::emit_launch(Launch launch, std::string source, const Target& target) const {
  launch.arguments = kernel().arguments.passed;
  if (std::ranges::min(launch.block) < 1 || std::ranges::min(launch.grid) < 1 || launch.dynamic_shared < 0) {
    return reject(
        Verdict::Constraint,
        fmt::format("the launch has a block of {}, a grid of {} and {} bytes of shared memory",
                    fmt::join(launch.block, "x"), fmt::join(launch.grid, "x"), launch.dynamic_shared),
        "add a condition that keeps every size positive");
  }
  std::vector<Finding> findings;
  check_geometry(launch, target, findings);
  check_shared_memory(0, launch.dynamic_shared, target, findings);
  if (!findings.empty()) return Rejection{std::move(findings)};
  Emitted emitted{kernel().arguments.plan, std::move(source)};
  emitted.plan.launches = {std::move(launch)};
  return emitted;
}

Verification T1Kernel::verification(const Emitted& emitted, const LocalCompiler& compiler) const {
  // The defines go into a header, so that findings count the lines of the user's file.
  const std::size_t split = emitted.source.find(t1::kFirstLine);
  const TemporaryFolder folder;
  write_file(folder.path() / "defines.h", emitted.source.substr(0, split));
  KernelFile file{.path = kernel().source.path,
                  .content = emitted.source.substr(split + t1::kFirstLine.size()),
                  .options = kernel().source.options};
  file.options.push_back("--pre-include=" + (folder.path() / "defines.h").string());

  std::unique_lock lock(mutex_);
  Compilers compilers =
      compilers_ ? *compilers_ : Compilers({compiler.command, compiler.library}, compiler.timeout);
  lock.unlock();
  const Launch& launch = emitted.plan.launches.at(0);
  const LaunchRequest request{launch.kernel, launch.block, launch.grid, launch.dynamic_shared};
  Verification verification = blaming("KernelSpecification.KernelName", [&] {
    return verify_kernel(file, request, compiler.target, compilers);
  });
  lock.lock();
  compilers_ = std::move(compilers);
  return verification;
}

Outcome<VerifiedBinary> T1Kernel::build(const Emitted& emitted, const LocalCompiler& compiler) const {
  Verification result = verification(emitted, compiler);
  if (!result.findings.empty()) return Rejection{std::move(result.findings)};
  // Another kernel of the file overflows, which for `verify` is only a warning.
  if (result.cubin.empty() || !result.resources) return Rejection{std::move(result.warnings)};
  Plan plan = emitted.plan;
  bind(plan, *result.resources);
  if (auto rejection = check_arguments(plan, *result.resources)) return *rejection;
  return verify_binary(std::move(plan), {emitted.source, std::move(result.cubin), {*result.resources}},
                       compiler.target);
}

Outcome<VerifiedBinary> T1Kernel::build_reference(const LocalCompiler& compiler) const {
  const t1::KernelArguments& arguments = kernel().arguments;
  if (arguments.plan.buffers.empty() && arguments.passed.empty()) refuse_missing_arguments();
  if (std::ranges::count(arguments.plan.buffers, BufferRole::Output, &Buffer::role) == 0) {
    return reject(
        Verdict::MissingBind, "no argument is an output, so nothing could be checked",
        "list the kernel's Arguments, and give those that it writes the AccessType WriteOnly or ReadWrite");
  }
  if (arguments.has_references) {
    // Nothing is launched, but a worker takes a module with every plan.
    const Emitted idle{{.launches = {{"idle"}}},
                       std::string(t1::kFirstLine) + "extern \"C\" __global__ void idle() {}\n"};
    Verification result = verification(idle, compiler);
    if (!result.findings.empty()) return Rejection{std::move(result.findings)};
    return verify_binary(arguments.plan, {idle.source, std::move(result.cubin)}, compiler.target);
  }
  std::optional<Rejection> first;
  for (const Config& config : reference_configs(kReferenceAttempts)) {
    const Outcome<Emitted> emitted = emit(config, compiler.target);
    Outcome<VerifiedBinary> built = std::holds_alternative<Emitted>(emitted)
                                        ? build(std::get<Emitted>(emitted), compiler)
                                        : std::get<Rejection>(emitted);
    if (std::holds_alternative<VerifiedBinary>(built)) return built;
    if (!first) first = std::get<Rejection>(std::move(built));
  }
  Rejection rejection = first.value_or(reject(Verdict::Constraint, "no config was found"));
  rejection.findings.front().message.insert(
      0, "no config that was tried can serve as the reference; the first: ");
  return rejection;
}

BuildRecipe T1Kernel::recipe(Emitted emitted) const {
  return std::bind_front(&T1Kernel::build, this, std::move(emitted));
}

BuildRecipe T1Kernel::reference_recipe() const { return std::bind_front(&T1Kernel::build_reference, this); }

}  // namespace kernfit
