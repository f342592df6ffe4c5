#pragma once

#include "kernels/ir/expr_code.h"
#include "kernels/ops/operation.h"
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
  };

  /// A dense buffer within a storage.
  struct Place {
    StorageId storage = 0;
    std::int64_t byte = 0;
  };

  /// A tuned operation, or else a generated kernel that computes each element of its buffer "output".
  struct Job {
    std::string name;
    OperationPtr operation;
    std::map<std::string, Place> buffers;
    /// The members of Map's parameters.
    std::string formula;
  };

  struct Port {
    std::string name;
    DType dtype = DType::F32;
    Shape shape;
    std::optional<Value::Count> count;
  };

  std::vector<Storage> storages;
  std::vector<Job> jobs;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Goes into the names of the jobs that are added.
  std::string current_name;

  /// A new storage, and the value that is all of it. Throws InputError for 2^31 elements or more.
  Value add_storage(Storage::Kind kind, DType dtype, Shape shape);
  Value add_constant(HostTensor data);
  Value add_input(std::string name, DType dtype, const Shape& shape);
  void add_output(std::string name, const Value& value);

  /// Computes the value into a new, row-major storage: by a job, unless it depends on constants alone.
  Value compute(const Value& value, DType stored, Storage::Kind kind = Storage::Kind::Activation);
  Value compute(const Value& value) { return compute(value, value.dtype); }
  /// The value as an aligned, row-major buffer of this type: where it already is, if it can be.
  Value dense(const Value& value, DType stored);

  /// The elements of a value that depends on constants alone. Throws InputError where weights cannot be read.
  HostTensor evaluate(const Value& value);
  /// Gives the constants that jobs read their data, or jobs of their own where that would be too large or
  /// slow.
  void fold_constants();

  [[nodiscard]] static Place place_of(const Value& dense) {
    return {dense.storage, dense.view.offset * size_of(dense.stored)};
  }
  [[nodiscard]] bool reads_only_constants(const expr::Code& code) const;
  [[nodiscard]] Job job_for(std::string name, const expr::Code& code, StorageId output) const;
};

/// The buffer of a generated kernel that is its `number`th input.
std::string input_name(std::size_t number);

}  // namespace kernfit::lowering
