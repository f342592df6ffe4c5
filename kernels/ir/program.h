#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/plan.h"
#include "kernels/ir/schedule.h"

namespace kernfit {

/// An index into Stage::loops. A loop's index is greater than those of the loops that it was made from.
using LoopId = std::size_t;

/// Who runs a loop's iterations. The values are bits, since a loop that was split has its parts' placements.
enum Placement : unsigned {
  kUnplaced = 0,
  kOnBlocks = 1,
  kOnThreads = 2,
  kSerial = 4,
  kInRoutine = 8,
};

struct Loop {
  std::string name;
  /// The most iterations, if `run_time` is set.
  std::int64_t extent = 1;
  /// False where all iterations add to the same outputs.
  bool parallel = true;
  /// The schedule's line that made the loop; 0 for the operator's own loops.
  int line = 0;

  unsigned placement = kUnplaced;
  std::optional<LaunchAxis> axis;
  /// The line that placed the loop.
  int placed_at = 0;
  /// The line that made its blocks one cluster, or 0.
  int clustered_at = 0;
  bool unrolled = false;
  bool vectorized = false;

  struct Halves {
    LoopId outer = 0;
    LoopId inner = 0;
  };
  std::optional<Halves> split_into;
  std::optional<LoopId> fused_into;
  /// Outermost first.
  std::vector<LoopId> fused_from;

  /// The workload's key that it is a multiple of, where that is not its name.
  std::string_view key;
  /// Its iterations, where each run's sizes decide them.
  std::optional<Extent> run_time;

  [[nodiscard]] bool is_leaf() const { return !split_into && !fused_into; }
  [[nodiscard]] Extent size() const { return run_time.value_or(extent); }
};

struct Staging {
  std::string buffer;
  MemorySpace space = MemorySpace::Global;
  std::int64_t pipeline_stages = 1;
  int line = 0;
};

/// How a stage uses hand-written CUDA. The emitter writes
///
///     type<Params> routine{thread, buffers...};
///     for (each serial loop) routine.run({sizes...}, coordinates...);
///
/// The type is an aggregate of those arguments, or has a constructor for them. A routine can keep a pipeline
/// or resident weights from one tile to the next.
struct Routine {
  struct Constant {
    std::string_view name;
    std::int64_t value = 0;
  };
  struct Size {
    std::string name;
    Extent extent;
  };
  struct SharedUse {
    std::string_view purpose;
    std::int64_t bytes = 0;
    /// The constant, if any, that tells the routine where these bytes start.
    std::string_view offset;
  };

  std::string_view header;
  /// For a loader or a layout that an operator plugs into it. May be empty.
  std::string_view plug_in_header;
  std::string_view type;
  /// The members of Params: whole numbers, and any other C++.
  std::vector<Constant> constants;
  std::string members;
  /// The members of Params::Sizes, which `run` takes if there are any. Each is a literal, which the compiler
  /// folds, unless a run decides it.
  std::vector<Size> sizes;
  /// Buffers and scalars. An empty name passes a null pointer.
  std::vector<std::string_view> buffers;
  std::vector<LoopId> coordinates;
  /// Packed weights and scratch space that the routine adds to the plan.
  std::vector<Buffer> workspaces;
  /// Tensor maps that it adds likewise. It gets a pointer to each that `buffers` names.
  std::vector<TensorMap> maps;

  /// The threads that run one tile together: 1, 32 for a warp, or 128 for a warpgroup.
  std::int64_t lanes = 1;
  /// In the order of their addresses.
  std::vector<SharedUse> shared;
  std::int64_t least_arch = 0;
  /// What needs `least_arch`, for the message.
  std::string_view feature;
  /// For instructions that later architectures dropped; otherwise 0.
  std::int64_t last_arch = 0;
  /// Such as "sm_90a", for instructions that the plain architecture lacks.
  std::string_view compiler_target;
  /// The threads of producer warps, which a block has beyond those of its loops.
  std::int64_t producers = 0;
  /// Whether it calls kf::griddep_wait itself, so as to fetch its weights first. Otherwise its
  /// kernel starts with that.
  bool calls_griddep_wait = false;
  /// Whether its tiles may be taken backwards: by numbering the blocks so or, in a persistent routine, by a
  /// last argument of `run`.
  enum class TileOrder { Fixed, OfBlocks, OfArgument };
  TileOrder tile_order = TileOrder::Fixed;

  void add(std::initializer_list<Constant> more) { constants.insert(constants.end(), more); }
  [[nodiscard]] std::int64_t constant(std::string_view name) const;
  [[nodiscard]] std::int64_t shared_bytes() const;
};

/// One loop nest, which becomes one kernel.
struct Stage {
  std::string name;
  std::vector<Loop> loops;
  /// The leaves, outermost first.
  std::vector<LoopId> order;
  std::vector<Staging> stagings;
  /// The blocks that an SM must hold, which caps registers; 0 leaves that to the compiler.
  std::int64_t occupancy = 0;
  std::string called;
  int called_at = 0;
  Routine routine;
  /// Whether a schedule may leave it out, by calling no routine in it.
  bool optional = false;
  /// The stage that runs before it. Set only while its routine is fitted.
  const Stage* previous = nullptr;

  void add_loop(Loop loop);
  /// Whether the loop is split by a factor that does not divide it.
  [[nodiscard]] bool leaves_remainder(const Loop& loop) const {
    return loop.split_into && loop.size().step() % loops[loop.split_into->inner].extent != 0;
  }

  /// A stage with no bound loop has no launch, and so runs on the host.
  [[nodiscard]] bool on_device() const;
  /// In blocks.
  [[nodiscard]] Dim3 cluster() const;
};

/// An operator's stages and buffers. Lowering applies a schedule to it, and fills in routines and launches.
struct Program {
  std::vector<Stage> stages;
  /// It has one launch for each stage.
  Plan plan;
  /// The schedule's file, for findings.
  std::string file;
};

}  // namespace kernfit
