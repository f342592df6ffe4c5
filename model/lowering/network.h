#pragma once

#include "kernels/ir/expr_code.h"
#include "kernels/ops/map/tiled_map.h"
#include "kernels/ops/ranged_workload.h"
#include "model/lowering/value.h"

namespace kernfit::lowering {

/// A constant that is larger than this, and than all that it is computed from, stays a formula.
constexpr std::int64_t kMostFoldedElements = std::int64_t{1} << 20;

/// A model as jobs on flat buffers, before any kernel is chosen or any memory is laid out.
struct Network {
  struct Storage {
    /// State is zero at first, and keeps its contents from one run to the next.
    enum class Kind { Input, Output, Constant, Activation, State };

    Kind kind = Kind::Activation;
    DType dtype = DType::F32;
    std::int64_t elements = 0;
    /// An input's or an output's position among those.
    std::size_t number = 0;
    /// A constant's elements. They stay empty until they are needed, and then come from `load` or `code`.
    HostTensor data;
    std::function<HostTensor()> load;
    std::shared_ptr<const expr::Code> code;
    /// Whether a kernel takes it from past its start, which the caller's buffers do not allow.
    bool is_cut = false;
    /// Where its first element is a count: the largest that it can be.
    std::optional<std::int64_t> capacity;
    /// Where jobs write it a channel slice each: the channels of a pixel. Otherwise 0.
    std::int64_t pitch = 0;
    /// Whether its jobs touch no more than a run's shape has, as they must in a buffer of the caller's.
    bool is_exact = false;
  };

  /// A buffer within a storage.
  struct Place {
    StorageId storage = 0;
    std::int64_t byte = 0;
    /// Of a channel slice. They are 0 for a dense buffer.
    std::int64_t channels = 0;
    std::int64_t pitch = 0;
    /// Where a run's sizes decide them.
    std::optional<Extent> elements;
  };

  /// The routine that a generated kernel's formula goes into. See kernels/ops/map.
  struct Pattern {
    enum class Kind { Map, Reduce, Compact, TopK };
    static constexpr std::int64_t kMostBest = 4096;
    static constexpr std::int64_t kWidestTile = 16384;

    Kind kind = Kind::Map;
    /// Those that the formula is computed for.
    std::int64_t elements = 0;
    /// The elements of a Reduce's output, a Compact's tile or a TopK's row.
    std::int64_t width = 1;
    // Of a TopK.
    std::int64_t best = 0;
    bool largest = true;
  };

  /// A tuned operation, or else a generated kernel that writes its buffer "output".
  struct Job {
    std::string name;
    OperationPtr operation;
    std::map<std::string, Place> buffers;
    /// The members of the routine's parameters, unless it has a `mapping`.
    std::string formula;
    Pattern pattern;
    /// Kernel arguments that differ from those of the operation's plan.
    std::map<std::string, std::uint32_t> scalars;
    std::optional<Mapping> mapping;
    /// The model's nodes that it computes.
    std::vector<std::string> nodes;
    /// The names of the layers that it stands for, if they are several.
    std::vector<std::string> parts;
    /// If those are a chain: its workload as Forms::chains has it.
    std::string chain;
    /// Where the operation runs at each run's own sizes.
    std::optional<RangedWorkload> ranged;

    /// Equal for the jobs of an operation that can share their kernels.
    [[nodiscard]] const std::string& key() const { return ranged ? ranged->text() : operation->workload(); }
  };

  /// How much of an output's axis is filled. The storage holds one I32.
  struct Count {
    StorageId storage = 0;
    std::size_t axis = 0;
  };

  /// What the sizes of a run must satisfy, where that could not be proved.
  struct Guard {
    Expr holds;
    std::string message;
  };

  struct Port {
    std::string name;
    DType dtype = DType::F32;
    Shape shape;
    std::optional<Count> count;
    RangedShape sizes;
  };

  /// The sizes that each run chooses.
  SizeRanges ranges;
  /// Whether `require_equal` throws SameSize, for inference.
  bool finds_same_sizes = false;
  std::vector<Storage> storages;
  std::vector<Job> jobs;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// These go into the jobs that are added.
  std::string current_name;
  std::vector<std::string> current_nodes;
  /// Whether the model has a chain, fused or not.
  bool has_chains = false;
  bool has_pooled_stem = false;
  std::vector<Guard> guards;
  /// Holds one I32: 0, or the number from 1 of the first guard that a run has broken.
  std::optional<StorageId> status;
  /// Whether the branch of an If that is being lowered is taken.
  Expr is_reached = true;

  /// A new storage, and the value that is all of it. Throws InputError for 2^31 elements or more.
  Value add_storage(Storage::Kind kind, DType dtype, Shape shape);
  Value add_constant(HostTensor data);
  Value add_input(std::string name, DType dtype, const Shape& shape, const RangedShape& sizes = {});
  void add_output(std::string name, const Value& value);

  /// Computes the value into a row-major storage, with zeros past its extents: by a job, unless it depends on
  /// constants alone.
  Value compute(const Value& value, DType stored, Storage::Kind kind = Storage::Kind::Activation);
  Value compute(const Value& value) { return compute(value, value.dtype); }
  /// The value as an aligned, row-major buffer of this type: where it already is, if it can be.
  Value dense(const Value& value, DType stored);
  /// The same, but a channel slice of an activation stays where it is too.
  Value dense_or_slice(const Value& value, DType stored);
  // Whether those leave it where it is.
  [[nodiscard]] bool is_dense(const Value& value, DType stored) const;
  [[nodiscard]] bool is_slice(const Value& value, DType stored) const;
  /// Computes the value into a channel slice of its shape, unless it is there already.
  void store(const Value& value, const Value& slice);

  /// Adds a job for a pattern other than Map. `members` are functions of an I32 `element` that it calls, by
  /// name, besides "compute", and `declarations` the rest of its parameters.
  void add_job(const Pattern& pattern, StorageId output, const std::map<std::string, Expr>& members,
               std::string_view declarations = "");
  /// Drops the generated jobs whose results nothing needs.
  void drop_unread_jobs();

  // Sizes that depend on the data, in extents.cpp.

  /// Declares the storage's first element a count, and gives it.
  Expr count_in(StorageId storage, std::int64_t capacity);
  /// Whether it holds whatever the counts are. False where that cannot be shown.
  bool proves(const Expr& condition);
  /// Adds a guard unless the condition can be proved. Throws Mismatch where next to no count satisfies it.
  void require(const Expr& condition, std::string_view otherwise);
  void require_equal(const Expr& left, const Expr& right, std::string_view otherwise);
  /// For those of the sizes that can differ from their capacities, with guards that they fit.
  Extents extents_of(const Index& sizes, const Shape& capacities);
  /// Adds the jobs that compute `status`, if there are guards.
  void add_status();

  // Ranges of sizes, in ranges.cpp. Generated kernels work on the largest shapes, in which a run leaves gaps.
  // The caller's buffers and those of tuned layers are packed instead: dense in the run's own shape.

  /// With the capacity for each size that depends on the data.
  [[nodiscard]] RangedShape ranged_shape(const Value& value) const;
  [[nodiscard]] bool has_ranges(const Value& value) const {
    return !product_of(ranged_shape(value)).is_constant();
  }
  /// `stored`, which is all of its storage and packed in these sizes, as a value that reads it rightly.
  [[nodiscard]] Value unpacked(const Value& stored, const RangedShape& sizes) const;
  [[nodiscard]] bool is_packed(const Value& value, DType stored) const;
  /// As `dense` or, `in_slices`, as `dense_or_slice`, but packed.
  Value packed(const Value& value, DType stored, bool in_slices = false);
  /// As `compute`, but packed.
  Value compute_packed(const Value& value, DType stored, Storage::Kind kind = Storage::Kind::Activation);
  /// The element at each position of its packed form, and how many there are.
  [[nodiscard]] Mapping packed_mapping(const Value& value, DType stored) const;
  /// Throws Mismatch, naming a run's sizes, unless it holds for all. False if it cannot tell.
  bool require_for_all_sizes(const Expr& condition, std::string_view otherwise) const;

  /// The elements of a value that depends on constants alone. Throws InputError where weights cannot be read.
  HostTensor evaluate(const Value& value);
  /// Gives the constants that jobs read their data, or jobs of their own where that would be too large or
  /// slow.
  void fold_constants();

  /// Of a dense value or a channel slice.
  [[nodiscard]] static Place place_of(const Value& stored);
  /// What a job reads and writes, at least: in constants, and in all other storages.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> bytes_moved(const Job& job) const;
  [[nodiscard]] bool reads_only_constants(const expr::Code& code) const;
  [[nodiscard]] Job job_for(std::string name, Mapping mapping, const Place& output) const;

  // What has been worked out before, by key_of.
  std::map<std::string, StorageId> computed;
  std::map<std::string, std::pair<Expr, std::int64_t>> known_extents;
  std::map<std::string, std::vector<double>> tables;
};

/// Equal for code that computes the same from the same storages.
std::string key_of(const expr::Code& code);

/// The variable of a generated kernel's formula, and the value's element at that row-major position.
Expr element_variable();
Expr flat_element(const Value& value, const Expr& position);

/// The name of the job that brings a model's output into its type and layout.
std::string output_job_name(const std::string& output);

/// The buffer of a generated kernel that is its `number`th input.
std::string input_name(std::size_t number);

}  // namespace kernfit::lowering
