#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/extent.h"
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
  /// The weight transform, such as Winograd's: a row-major matrix, or empty. Before the gather, it multiplies
  /// each vector of the view along `transform_axis`, whose length becomes the matrix's number of rows.
  std::vector<double> transform;
  std::int64_t transform_axis = 0;
};

/// Equal for packings that lay one source out alike.
std::string key_of(const Packing& packing);

enum class BufferRole {
  Input,
  Output,
  /// Made from an input by its Packing.
  Packed,
  /// Its contents are undefined when a plan starts.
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

/// Appends the bytes of one element. A real is rounded once, to nearest even, and an integer wraps.
void append_element(DType dtype, double value, std::string& bytes);

/// An argument that is passed by value, so that a caller can change it without compiling again.
struct Scalar {
  std::string name;
  DType dtype = DType::F32;
  double value = 0;
  /// Takes the place of `value`, for an I32 that each run's sizes decide.
  std::optional<Extent> extent;

  /// As the kernel receives it.
  [[nodiscard]] std::vector<std::byte> bytes() const;
};

/// A reference's kernels take this scalar last, and add it to their block's index. A worker can then cut a
/// long launch into short ones.
constexpr std::string_view kFirstBlock = "first_block";

/// A TMA descriptor (CUtensorMap) of a buffer. The driver encodes it, with the buffer's address, as a kernel
/// argument of 128 bytes. Axes are innermost first.
struct TensorMap {
  std::string name;
  std::string buffer;
  std::int64_t element_bytes = 2;
  std::vector<std::int64_t> sizes;
  /// In bytes, for each axis after the first.
  std::vector<std::int64_t> strides;
  /// A box's size along each axis. For im2col, its channels and its pixels.
  std::vector<std::int64_t> box;
  /// The distance between the elements of a box along each axis.
  std::vector<std::int64_t> steps;
  /// The bytes within which shared memory is swizzled: 0, 32, 64 or 128.
  std::int64_t swizzle = 0;
  /// For im2col only: the range of the windows' first pixels, as offsets from the image's first and last
  /// pixel.
  std::vector<std::int64_t> lower_corner;
  std::vector<std::int64_t> upper_corner;
  /// The `sizes` and `strides` that each run's sizes decide, by position.
  std::map<std::size_t, Extent> size_extents;
  std::map<std::size_t, Extent> stride_extents;
};

struct Launch {
  std::string kernel;
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  std::int64_t dynamic_shared = 0;
  /// The name of a buffer, a scalar or a tensor map for each parameter.
  std::vector<std::string> arguments;
  /// Programmatic dependent launch: it may start while earlier launches still run. Before its
  /// `griddepcontrol.wait`, it reads only its Packed buffers and writes nothing.
  bool starts_early = false;
  /// Where a run's sizes decide how many of the blocks along x it needs.
  std::optional<Extent> blocks;
};

/// All that it takes to run a candidate, as plain data. The protocol and the log carry plans.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<Scalar> scalars;
  std::vector<TensorMap> maps;

  [[nodiscard]] std::int64_t bytes() const;
  /// Null if the name is not a scalar's.
  [[nodiscard]] const Scalar* scalar(std::string_view name) const;
  /// Null if the name is not a tensor map's.
  [[nodiscard]] const TensorMap* map(std::string_view name) const;
};

}  // namespace kernfit
