#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernfit/dtype.h"

namespace kernfit {

using Dim3 = std::array<std::int64_t, 3>;

/// A gather that lays a constant out for a kernel, ahead of time.
///
/// The source is read as a row-major array of shape `view`. The result is a row-major array with one
/// dimension for each of `dims`; an index in that dimension moves `step` places along `axis` of the view.
/// Places outside the view are zero.
struct Packing {
  struct Dim {
    std::int64_t axis = 0;
    std::int64_t step = 1;
    std::int64_t extent = 1;
  };

  std::string source;
  std::vector<std::int64_t> view;
  std::vector<Dim> dims;
};

enum class BufferRole {
  Input,
  Output,
  /// Made from an input by its Packing.
  Packed,
  /// Holds anything when a plan starts.
  Scratch,
  /// Zeroed before the first run only; every run leaves it zero again.
  Zeroed,
};

struct Buffer {
  std::string name;
  BufferRole role = BufferRole::Input;
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
  std::optional<Packing> packing;
  /// For an output or a scratch buffer that the kernel also reads: the input that is copied into it first.
  std::string starts_as;
  /// For an input: the `__constant__` or `__device__` variable that gets a copy, if the module has it.
  std::string variable;

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t bytes() const;
};

Buffer packed_buffer(std::string name, DType dtype, Packing packing);

/// Appends the bytes of one element. A float is rounded to the nearest, and an integer wraps.
void append_element(DType dtype, double value, std::string& bytes);

/// An argument that is passed by value, so that a caller can change it without compiling again.
struct Scalar {
  std::string name;
  DType dtype = DType::F32;
  double value = 0;

  /// As the kernel receives it.
  [[nodiscard]] std::vector<std::byte> bytes() const;
};

struct Launch {
  std::string kernel;
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  std::int64_t dynamic_shared = 0;
  /// The name of a buffer or a scalar for each parameter.
  std::vector<std::string> arguments;
};

/// All that it takes to run a candidate, as plain data. The protocol and the log carry plans.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<Scalar> scalars;

  [[nodiscard]] std::int64_t bytes() const;
  /// Null if the name is not a scalar's.
  [[nodiscard]] const Scalar* scalar(std::string_view name) const;
};

}  // namespace kernfit
