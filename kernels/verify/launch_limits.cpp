#include "kernels/verify/launch_limits.h"

#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/text.h"

namespace kernfit {
namespace {

constexpr std::string_view kAxes = "xyz";

std::string dims_text(const Dim3& dims) { return joined(dims, ","); }

std::string smaller_block(const KernelResources& kernel, const Target& target) {
  return fmt::format("launch at most {} threads a block", largest_block(kernel, target));
}

void check_registers(std::int64_t threads, const KernelResources& kernel, const Target& target,
                     std::vector<Finding>& findings) {
  const std::int64_t needed = block_registers(kernel.registers, threads);
  if (needed <= target.registers_per_block) return;
  std::string fix = smaller_block(kernel, target);
  if (threads <= target.threads_per_block) {
    fix += fmt::format(", or declare __launch_bounds__({}), which caps the kernel at {} registers", threads,
                       register_budget(target, threads, 1));
  }
  findings.push_back(
      overflow(Resource::Registers, needed, target.registers_per_block,
               fmt::format("{} threads of {} registers take {} registers, and {} allows a block {}", threads,
                           kernel.registers, needed, target.name, target.registers_per_block),
               fix));
}

void check_promises(const Launch& launch, const KernelResources& kernel, const Target& target,
                    std::vector<Finding>& findings) {
  const std::int64_t threads = product(launch.block);
  if (kernel.launch_bound && threads > *kernel.launch_bound) {
    findings.push_back(
        overflow(Resource::Threads, threads, *kernel.launch_bound,
                 fmt::format("the block has {} threads, and the kernel's launch bound is {}", threads,
                             *kernel.launch_bound),
                 smaller_block(kernel, target) +
                     (threads <= target.threads_per_block ? ", or raise __launch_bounds__" : "")));
  }
  if (kernel.required_block && launch.block != *kernel.required_block) {
    findings.push_back(overflow(Resource::BlockDim, threads, product(*kernel.required_block),
                                fmt::format("the block is {}, and the kernel was compiled for exactly {}",
                                            dims_text(launch.block), dims_text(*kernel.required_block)),
                                fmt::format("launch blocks of {}", dims_text(*kernel.required_block))));
  }
}

void check_cluster(const Launch& launch, const Dim3& cluster, const Target& target,
                   std::vector<Finding>& findings) {
  if (product(cluster) > target.cluster_blocks) {
    findings.push_back(
        cluster_overflow(product(cluster), target,
                         fmt::format("make __cluster_dims__ at most {} blocks; more need "
                                     "cudaFuncAttributeNonPortableClusterSizeAllowed, and depend on the card",
                                     target.cluster_blocks)));
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t blocks = launch.grid.at(axis);
    if (blocks % cluster.at(axis) == 0) continue;
    findings.push_back(
        overflow(Resource::Cluster, blocks, blocks / cluster.at(axis) * cluster.at(axis),
                 fmt::format("gridDim.{} is {}, which is no whole number of clusters of {}", kAxes[axis],
                             blocks, cluster.at(axis)),
                 fmt::format("round gridDim.{} up to {}", kAxes[axis], round_up(blocks, cluster.at(axis)))));
  }
}

void check_stack(std::int64_t stack, const Target& target, std::vector<Finding>& findings) {
  constexpr const char* kFix = "make local arrays smaller, or move them to a buffer in global memory";
  // The driver sets a stack aside for every thread that the GPU could hold, however few are launched.
  const std::int64_t reserved = product({stack, target.threads_per_sm, target.sm_count});
  if (stack > target.stack_per_thread) {
    findings.push_back(overflow(Resource::Stack, stack, target.stack_per_thread,
                                fmt::format("a thread's stack is {} bytes, and {} allows {}", stack,
                                            target.name, target.stack_per_thread),
                                kFix));
  } else if (reserved > target.memory_mib << 20) {
    findings.push_back(overflow(
        Resource::DeviceMemory, reserved, target.memory_mib << 20,
        fmt::format("stacks of {} bytes for all {} threads that {} can hold take {} MiB of its {} MiB", stack,
                    target.threads_per_sm * target.sm_count, target.name, reserved >> 20, target.memory_mib),
        kFix));
  }
}

}  // namespace

Finding overflow(Resource resource, std::int64_t used, std::int64_t allowed, std::string message,
                 std::string fix) {
  return {.verdict = Verdict::ResourceOverflow,
          .message = std::move(message),
          .fix = std::move(fix),
          .resource = resource,
          .used = used,
          .allowed = allowed};
}

void check_geometry(const Launch& launch, const Target& target, std::vector<Finding>& findings) {
  const std::int64_t threads = product(launch.block);
  if (threads > target.threads_per_block) {
    findings.push_back(overflow(Resource::Threads, threads, target.threads_per_block,
                                fmt::format("the block has {} threads, and {} allows {}", threads,
                                            target.name, target.threads_per_block),
                                fmt::format("use at most {} threads a block", target.threads_per_block)));
  }
  if (launch.block[2] > target.block_dim_z) {
    findings.push_back(overflow(
        Resource::BlockDim, launch.block[2], target.block_dim_z,
        fmt::format("blockDim.z is {}, and {} allows {}", launch.block[2], target.name, target.block_dim_z),
        fmt::format("move that axis to x or y, which allow {}", target.threads_per_block)));
  }
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t allowed = axis == 0 ? target.grid_dim_x : target.grid_dim_yz;
    if (launch.grid.at(axis) <= allowed) continue;
    findings.push_back(overflow(Resource::GridDim, launch.grid.at(axis), allowed,
                                fmt::format("gridDim.{} is {}, and {} allows {}", kAxes[axis],
                                            launch.grid.at(axis), target.name, allowed),
                                launch.grid.at(axis) <= target.grid_dim_x
                                    ? fmt::format("move that axis to x, which allows {}", target.grid_dim_x)
                                    : "give each block more work"));
  }
}

void check_shared_memory(std::int64_t static_bytes, std::int64_t dynamic_bytes, const Target& target,
                         std::vector<Finding>& findings) {
  const std::int64_t total = saturating_add(static_bytes, dynamic_bytes);
  if (total > target.shared_per_block) {
    std::string fix = fmt::format("use {} bytes less", total - target.shared_per_block);
    if (dynamic_bytes == 0) {
      fix += fmt::format("; dynamic shared memory cannot help, since {} allows {} even after opting in",
                         target.name, target.shared_per_block);
    } else if (static_bytes > target.default_shared) {
      fix += fmt::format(", with at most {} of it static", target.default_shared);
    }
    findings.push_back(overflow(Resource::SharedMemory, total, target.shared_per_block,
                                fmt::format("the block needs {} bytes of shared memory, and {} allows {}",
                                            total, target.name, target.shared_per_block),
                                fix));
  } else if (static_bytes > target.default_shared) {
    findings.push_back(
        overflow(Resource::SharedMemory, static_bytes, target.default_shared,
                 fmt::format("the kernel declares {} bytes of static shared memory, and the limit is {}",
                             static_bytes, target.default_shared),
                 fmt::format("make it dynamic (extern __shared__) and opt in with "
                             "cudaFuncAttributeMaxDynamicSharedMemorySize: "
                             "{} then allows {}",
                             target.name, target.shared_per_block)));
  }
}

std::int64_t largest_block(const KernelResources& kernel, const Target& target) {
  const std::int64_t promised =
      kernel.required_block ? product(*kernel.required_block) : kernel.launch_bound.value_or(INT64_MAX);
  return std::min(largest_block(target, kernel.registers), promised);
}

Finding cluster_overflow(std::int64_t blocks, const Target& target, std::string fix) {
  return overflow(
      Resource::Cluster, blocks, target.cluster_blocks,
      fmt::format("the cluster has {} blocks, and {} allows {}", blocks, target.name, target.cluster_blocks),
      std::move(fix));
}

Finding constant_overflow(std::int64_t used, std::int64_t allowed, const Target& target) {
  return overflow(
      Resource::ConstantMemory, used, allowed,
      fmt::format("__constant__ data takes {} bytes, and {} allows {}", used, target.name, allowed),
      "move the largest table to global memory, as a const __device__ array");
}

Finding parameter_overflow(std::int64_t used, std::int64_t allowed, const Target& target) {
  return overflow(Resource::Parameters, used, allowed,
                  fmt::format("the parameters take {} bytes, and {} allows {}", used, target.name, allowed),
                  "pass a pointer to the data instead of the data");
}

std::vector<Finding> check_launch(const Launch& launch, const KernelResources& kernel, const Target& target) {
  std::vector<Finding> findings;
  check_geometry(launch, target, findings);
  for (Finding& finding : findings) {
    if (finding.resource == Resource::Threads) finding.fix = smaller_block(kernel, target);
  }
  check_promises(launch, kernel, target, findings);
  check_registers(product(launch.block), kernel, target, findings);
  check_shared_memory(kernel.static_shared, launch.dynamic_shared, target, findings);
  check_stack(kernel.stack, target, findings);
  if (kernel.cluster) check_cluster(launch, *kernel.cluster, target, findings);
  if (kernel.constant_memory > target.constant_memory)
    findings.push_back(constant_overflow(kernel.constant_memory, target.constant_memory, target));
  if (kernel.parameter_bytes > target.parameter_bytes)
    findings.push_back(parameter_overflow(kernel.parameter_bytes, target.parameter_bytes, target));
  return findings;
}

}  // namespace kernfit
