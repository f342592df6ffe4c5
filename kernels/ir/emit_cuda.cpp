#include "kernels/ir/emit_cuda.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "kernels/ir/l2_hints.h"

namespace kernfit {
namespace {

class KernelWriter {
 public:
  KernelWriter(const Stage& stage, const Launch& launch, const Plan& plan, std::string& out)
      : stage_(stage), launch_(launch), plan_(plan), out_(out) {}

  void write() {
    write_parameters();
    write_signature();
    write_routine();
    const int serial_loops = open_serial_loops();
    write_tile(serial_loops > 0);
    while (depth_ > 1) close();
    write_prefetch();
    close();
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    out_.append(2 * depth_, ' ');
    out_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void close() {
    --depth_;
    line("}}");
  }

  /// The prefix keeps users' loop names apart from keywords and buffers.
  [[nodiscard]] std::string variable(LoopId id) const { return "i_" + stage_.loops[id].name; }

  /// A literal, or the argument that has its value.
  [[nodiscard]] std::string text_of(const Extent& extent) const {
    return extent.is_constant() ? std::to_string(extent.at({}))
                                : std::ranges::find(plan_.scalars, extent, &Scalar::extent)->name;
  }

  void write_parameters() {
    line("\nstruct {}_params {{", stage_.name);
    if (const auto& sizes = stage_.routine.sizes; !sizes.empty())
      line("  struct Sizes {{ int {}; }};", fmt::join(mapped(sizes, &Routine::Size::name), ", "));
    for (const Routine::Constant& constant : stage_.routine.constants) {
      line("  static constexpr int {} = {};", constant.name, constant.value);
    }
    for (std::int64_t offset = 0; const Routine::SharedUse& use : stage_.routine.shared) {
      if (!use.offset.empty()) line("  static constexpr int {} = {};", use.offset, offset);
      offset += use.bytes;
    }
    line("{}}};\n", stage_.routine.members);
  }

  void write_signature() {
    std::vector<std::string> parameters;
    for (const std::string& name : launch_.arguments) {
      if (const Scalar* scalar = plan_.scalar(name)) {
        parameters.push_back(fmt::format("{} {}", scalar->dtype == DType::I32 ? "int" : "float", name));
        continue;
      }
      if (plan_.map(name) != nullptr) {
        parameters.push_back("const __grid_constant__ kf::TensorMap " + name);
        continue;
      }
      const BufferRole role = std::ranges::find(plan_.buffers, name, &Buffer::name)->role;
      const bool read_only = role == BufferRole::Input || role == BufferRole::Packed;
      parameters.push_back(fmt::format("{}char* __restrict__ {}", read_only ? "const " : "", name));
    }
    line("// Launch with grid ({}), block ({}) and {} bytes of dynamic shared memory.",
         fmt::join(launch_.grid, ", "), fmt::join(launch_.block, ", "), launch_.dynamic_shared);
    const Dim3 cluster = stage_.cluster();
    line("extern \"C\" __global__ void __launch_bounds__({}{}) {}{}(", product(launch_.block),
         stage_.occupancy > 0 ? fmt::format(", {}", stage_.occupancy) : "",
         product(cluster) > 1 ? fmt::format("__cluster_dims__({}) ", fmt::join(cluster, ", ")) : "",
         stage_.name);
    line("    {}) {{", fmt::join(parameters, ",\n    "));
    ++depth_;
  }

  void write_routine() {
    std::string thread = "threadIdx.x";
    if (launch_.block[1] > 1) thread += fmt::format(" + threadIdx.y * {}", launch_.block[0]);
    if (launch_.block[2] > 1)
      thread += fmt::format(" + threadIdx.z * {}", launch_.block[0] * launch_.block[1]);
    const auto buffers = mapped(stage_.routine.buffers, [&](std::string_view name) {
      return fmt::format("{}{}", plan_.map(name) != nullptr ? "&" : "", name.empty() ? "nullptr" : name);
    });
    if (!stage_.routine.calls_griddep_wait) line("kf::griddep_wait();\n  kf::griddep_launch_dependents();");
    line("{}<{}_params> routine{{{}, {}}};", stage_.routine.type, stage_.name, thread,
         fmt::join(buffers, ", "));
  }

  int open_serial_loops() {
    int opened = 0;
    for (const LoopId id : stage_.order) {
      const Loop& loop = stage_.loops[id];
      if (loop.placement != kSerial) continue;
      out_ += loop.unrolled ? "#pragma unroll\n" : "#pragma unroll 1\n";
      line("for (unsigned {0} = 0; {0} < {1}; ++{0}) {{", variable(id), text_of(loop.size()));
      ++depth_;
      ++opened;
    }
    return opened;
  }

  [[nodiscard]] bool may_go_backwards(Routine::TileOrder way) const {
    return stage_.routine.tile_order == way && plan_.scalar(l2_hints::kBackwards) != nullptr;
  }

  [[nodiscard]] std::string index_of(LoopId id) const {
    const Loop& loop = stage_.loops[id];
    if (loop.split_into) {
      const auto [outer, inner] = *loop.split_into;
      return fmt::format("{} * {} + {}", variable(outer), stage_.loops[inner].extent, variable(inner));
    }
    if (loop.extent == 1) return "0";
    if (loop.fused_into) return index_in_fusion(id, *loop.fused_into);
    const LaunchAxis axis = loop.axis.value_or(LaunchAxis::BlockX);
    if (axis == LaunchAxis::BlockX && may_go_backwards(Routine::TileOrder::OfBlocks))
      return fmt::format("{} ? {} - 1 - blockIdx.x : blockIdx.x", l2_hints::kBackwards, text_of(loop.size()));
    const bool shares_lanes = axis == LaunchAxis::ThreadX && stage_.routine.lanes > 1;
    return shares_lanes ? fmt::format("threadIdx.x / {}", stage_.routine.lanes)
                        : std::string(to_string(axis));
  }

  [[nodiscard]] std::string index_in_fusion(LoopId id, LoopId fused) const {
    const std::vector<LoopId>& parts = stage_.loops[fused].fused_from;
    std::int64_t fixed = 1;
    std::int64_t stride = 1;
    std::string index = variable(fused);
    for (auto part = parts.rbegin(); *part != id; ++part) {
      const Loop& inner = stage_.loops[*part];
      stride *= inner.extent;
      inner.run_time ? void(index += " / " + text_of(inner.size())) : void(fixed *= inner.extent);
    }
    if (fixed > 1) index += fmt::format(" / {}", fixed);
    const Loop& loop = stage_.loops[id];
    return stride * loop.extent < stage_.loops[fused].extent ? index + " % " + text_of(loop.size()) : index;
  }

  /// The routine's coordinates and the loops that they are computed from.
  [[nodiscard]] std::vector<bool> needed_loops() const {
    std::vector<bool> needed(stage_.loops.size());
    for (const LoopId id : stage_.routine.coordinates) needed[id] = true;
    for (LoopId id = 0; id < needed.size(); ++id) {
      const Loop& loop = stage_.loops[id];
      if (needed[id] && loop.fused_into) needed[*loop.fused_into] = true;
      if (needed[id] && loop.split_into)
        needed[loop.split_into->outer] = needed[loop.split_into->inner] = true;
    }
    return needed;
  }

  void write_tile(bool repeated) {
    const std::vector<bool> needed = needed_loops();
    for (LoopId id = needed.size(); id-- > 0;) {
      const Loop& loop = stage_.loops[id];
      if (!needed[id] || (loop.is_leaf() && loop.placement == kSerial)) continue;
      line("const unsigned {} = {};", variable(id), index_of(id));
      if (stage_.leaves_remainder(loop)) {
        line("if ({} >= {}) {};", variable(id), text_of(loop.size()), repeated ? "continue" : "return");
      }
    }
    auto coordinates = mapped(stage_.routine.coordinates, [&](LoopId id) { return variable(id); });
    if (may_go_backwards(Routine::TileOrder::OfArgument)) coordinates.emplace_back(l2_hints::kBackwards);
    const auto sizes = mapped(stage_.routine.sizes, [&](const auto& size) { return text_of(size.extent); });
    if (!sizes.empty())
      coordinates.insert(coordinates.begin(), fmt::format("{{{}}}", fmt::join(sizes, ", ")));
    line("routine.run({});", fmt::join(coordinates, ", "));
    if (repeated && launch_.dynamic_shared > 0)
      line("__syncthreads();  // The next tile reuses shared memory.");
  }

  /// By the warp that has loaded the weights, or else once the block's work is done.
  void write_prefetch() {
    if (std::ranges::count(launch_.arguments, l2_hints::kPrefetchSize) == 0) return;
    const std::int64_t producers = stage_.routine.producers;
    line("if (threadIdx.x == {} && threadIdx.y + threadIdx.z == 0 && {} > 0) kf::prefetch_share({}, {}, {});",
         producers > 32 ? launch_.block[0] - producers + 32 : 0, l2_hints::kPrefetchSize, l2_hints::kWeights,
         l2_hints::kPrefetchOffset, l2_hints::kPrefetchSize);
  }

  const Stage& stage_;
  const Launch& launch_;
  const Plan& plan_;
  std::string& out_;
  std::size_t depth_ = 0;
};

/// A search asks for the same few thousands of times.
const std::string& routines_text(const std::vector<std::string_view>& headers) {
  thread_local std::map<std::string, std::string> known;
  const auto [entry, is_new] = known.try_emplace(fmt::to_string(fmt::join(headers, " ")));
  if (is_new) entry->second = amalgamate(kernel_files(), headers);
  return entry->second;
}

}  // namespace

std::string emit_cuda(const VerifiedProgram& verified) {
  const Program& program = verified.program();
  std::vector<std::string_view> headers;
  std::string source;
  for (const Stage& stage : program.stages) {
    const Routine& routine = stage.routine;
    headers.push_back(routine.header);
    if (!routine.plug_in_header.empty()) headers.push_back(routine.plug_in_header);
    // generated_code_options reads this line.
    if (!routine.compiler_target.empty())
      source = fmt::format("// Compile with -arch={}\n", routine.compiler_target);
  }
  source += routines_text(headers);
  for (std::size_t i = 0; i < program.stages.size(); ++i) {
    KernelWriter(program.stages[i], program.plan.launches[i], program.plan, source).write();
  }
  return source;
}

Outcome<Emitted> emit_program(Outcome<Program> program, const Target& target) {
  if (auto* rejection = std::get_if<Rejection>(&program)) return std::move(*rejection);
  l2_hints::add_scalars(std::get<Program>(program), target);
  Outcome<VerifiedProgram> checked = verify_program(std::get<Program>(std::move(program)), target);
  if (auto* rejection = std::get_if<Rejection>(&checked)) return std::move(*rejection);
  const auto& verified = std::get<VerifiedProgram>(checked);
  return Emitted{verified.program().plan, emit_cuda(verified)};
}

}  // namespace kernfit
