#include "verify/known_launch.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/text.h"
#include "kernels/verify/launch_limits.h"

namespace kernfit {
namespace {

constexpr std::int64_t kLargestNonPortableCluster = 16;
constexpr std::int64_t kFirstCooperativeArch = 60;

bool is_known(const KnownDims& dims) { return dims[0] && dims[1] && dims[2]; }

KnownDims known_dims(const Dim3& dims) { return {dims[0], dims[1], dims[2]}; }

/// A size of 0 has a finding of its own.
Dim3 at_least(const KnownDims& dims, const Dim3& least) {
  Dim3 sizes{};
  for (std::size_t axis = 0; axis < 3; ++axis)
    sizes.at(axis) = dims.at(axis).value_or(0) > 0 ? dims.at(axis).value_or(0) : least.at(axis);
  return sizes;
}

class LaunchCheck {
 public:
  LaunchCheck(const KnownLaunch& known, const KernelTraits& traits, Verification& result)
      : known_(known),
        traits_(traits),
        result_(result),
        target_(result.target),
        kernel_(result.resources.value_or(KernelResources())) {
    if (!kernel_.cluster) kernel_.cluster = known.cluster;
    result.launched_at = known.where;
    result.block_known = is_known(known.block) || kernel_.required_block;
    result.launch = {.grid = at_least(known.grid, kernel_.cluster.value_or(Dim3{1, 1, 1})),
                     .block = at_least(known.block, kernel_.required_block.value_or(Dim3{1, 1, 1})),
                     .dynamic_shared = known.shared.value_or(0)};
  }

  void run() {
    check_limits();
    check_empty_axes(known_.grid, "gridDim", Resource::GridDim);
    check_empty_axes(known_.block, "blockDim", Resource::BlockDim);
    check_shared_opt_in();
    check_cluster_opt_in();
    if (known_.cooperative || traits_.synchronises_grid) check_cooperative();
    list_unknown_sizes();
  }

 private:
  [[nodiscard]] const Launch& launch() const { return result_.launch; }
  [[nodiscard]] bool in_source() const { return known_.where.line > 0; }
  [[nodiscard]] bool sees_all_opt_ins() const { return known_.opted_in && !known_.may_opt_in_unseen; }
  [[nodiscard]] std::int64_t shared_bytes() const {
    return saturating_add(kernel_.static_shared, launch().dynamic_shared);
  }

  /// For a fault that another board may not have.
  void add_for_board(Finding finding) {
    if (known_.guarded) finding.message += "; the host code may keep this board from getting here";
    (known_.guarded ? result_.warnings : result_.findings).push_back(std::move(finding));
  }

  void check_limits() {
    Target limits = target_;
    // An assembler for sm_90a and its like accepts more static shared memory than the usual limit.
    if (traits_.static_shared_accepted && limits.arch >= 90) limits.default_shared = limits.shared_per_block;
    if (limits.cluster_blocks > 0) limits.cluster_blocks = kLargestNonPortableCluster;
    KernelResources kernel = kernel_;
    if (kernel.cluster && limits.cluster_blocks == 0) {
      kernel.cluster.reset();
      add_for_board({.verdict = Verdict::Unsupported,
                     .message = fmt::format("the launch has clusters, which {} lacks", target_.name),
                     .fix = "launch without clusters before sm_90"});
    }
    for (Finding& finding : check_launch(launch(), kernel, limits)) {
      const bool by_board = finding.resource == Resource::Registers ||
                            (finding.resource == Resource::SharedMemory && launch().dynamic_shared > 0);
      by_board ? add_for_board(std::move(finding)) : result_.findings.push_back(std::move(finding));
    }
  }

  void check_empty_axes(const KnownDims& dims, std::string_view name, Resource resource) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (dims.at(axis) != 0) continue;
      add_for_board(
          overflow(resource, 0, 1,
                   fmt::format("{}.{} is 0, so the launch fails with 'invalid configuration argument'", name,
                               "xyz"[axis]),
                   "round the size up, or skip the launch when there is no work"));
    }
  }

  void check_shared_opt_in() {
    const std::int64_t dynamic = launch().dynamic_shared;
    const std::int64_t allowed = known_.opted_in.value_or(OptIns()).shared;
    if (dynamic <= allowed || shared_bytes() > target_.shared_per_block) return;
    if (shared_bytes() <= target_.default_shared) return;
    const bool certain = sees_all_opt_ins();
    const std::string failure = allowed > 0
                                    ? fmt::format("the host opts in to only {} dynamic bytes, so", allowed)
                                    : (certain ? "nothing opts in before the launch, so" : "without that,");
    (certain ? result_.findings : result_.warnings)
        .push_back(overflow(
            Resource::SharedMemory, shared_bytes(),
            std::max(target_.default_shared, saturating_add(kernel_.static_shared, allowed)),
            fmt::format("{} bytes of shared memory fit only after opting in; {} the launch fails with "
                        "'invalid argument'",
                        shared_bytes(), failure),
            fmt::format(
                "call cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {}) first",
                dynamic)));
  }

  void check_cluster_opt_in() {
    const std::int64_t blocks = kernel_.cluster ? product(*kernel_.cluster) : 0;
    if (target_.cluster_blocks == 0 || blocks <= target_.cluster_blocks ||
        blocks > kLargestNonPortableCluster)
      return;
    if (known_.opted_in && known_.opted_in->large_cluster) {
      result_.unchecked.push_back(
          fmt::format("whether a cluster of {} blocks finds room: that depends on the card, and "
                      "cudaOccupancyMaxPotentialClusterSize tells",
                      blocks));
      return;
    }
    Finding finding = cluster_overflow(
        blocks, target_,
        "call cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) first");
    finding.message += " unless the host opts in";
    (sees_all_opt_ins() ? result_.findings : result_.warnings).push_back(std::move(finding));
  }

  void check_cooperative() {
    if (target_.arch < kFirstCooperativeArch) {
      return add_for_board({.verdict = Verdict::Unsupported,
                            .message = fmt::format("{} has no cooperative launches", target_.name),
                            .fix = "split the kernel where it synchronises the grid"});
    }
    if (in_source() && !known_.cooperative) {
      // The kernel's arguments may keep it from the barrier.
      return result_.warnings.push_back(
          {.verdict = Verdict::Unsupported,
           .message = "the kernel synchronises its grid, which traps unless the launch is cooperative",
           .fix = "launch it with cudaLaunchCooperativeKernel"});
    }
    if (!result_.resources || !result_.findings.empty()) return;
    const std::int64_t per_sm =
        resident_blocks(target_, product(launch().block), kernel_.registers, shared_bytes());
    const std::int64_t resident = per_sm * target_.sm_count;
    if (product(launch().grid) <= resident) return;
    add_for_board(
        overflow(Resource::GridDim, product(launch().grid), resident,
                 fmt::format("a cooperative grid must be resident all at once: it has {} blocks, and "
                             "{} holds {} ({} on each of {} SMs)",
                             product(launch().grid), target_.name, resident, per_sm, target_.sm_count),
                 "size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor, and loop over the rest"));
  }

  void list_unknown_sizes() {
    const auto list = [&](std::string_view what, std::string_view flag) {
      result_.unchecked.push_back(in_source() ? fmt::format("{}: it is no constant at the launch", what)
                                              : fmt::format("{}: there is no --{}", what, flag));
    };
    if (!result_.block_known) list("the block's size", "block");
    if (!is_known(known_.grid)) list(in_source() ? "the grid's size" : "the grid's size and binds", "grid");
    if (!known_.shared && (traits_.may_use_dynamic_shared || in_source()))
      list("dynamic shared memory", "shared");
  }

  const KnownLaunch& known_;
  const KernelTraits& traits_;
  Verification& result_;
  const Target& target_;
  KernelResources kernel_;
};

}  // namespace

KnownLaunch LaunchRequest::applied_to(KnownLaunch launch) const {
  if (block) launch.block = known_dims(*block);
  if (grid) launch.grid = known_dims(*grid);
  if (dynamic_shared) launch.shared = dynamic_shared;
  launch.cooperative |= cooperative;
  return launch;
}

void check_known_launch(const KnownLaunch& known, const KernelTraits& traits, Verification& result) {
  LaunchCheck(known, traits, result).run();
}

}  // namespace kernfit
