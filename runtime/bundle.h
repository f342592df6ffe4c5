#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "core/plan.h"

namespace kernfit {

/// A model that is ready to run on one kind of GPU. docs/deploy.md gives its file.
struct Bundle {
  /// Version 2 added TMA descriptors, version 3 guards, and version 4 ranges and other shapes.
  static constexpr std::uint32_t kNewestVersion = 4;
  /// The alignment of every buffer that kernfit lays out.
  static constexpr std::int64_t kAlignment = 256;

  /// A part of `data`.
  struct Span {
    std::int64_t offset = 0;
    std::int64_t size = 0;
  };

  enum class Region {
    Weights,
    /// Activations and workspaces.
    Arena,
    /// Zeroed when the bundle is loaded. Counts live here too.
    State,
    Input,
    Output,
    /// No address, but four bytes that are passed by value.
    Word,
  };

  struct Argument {
    Region region = Region::Word;
    /// An offset in the region, the number of an input or an output, or the word.
    std::int64_t value = 0;
    /// If set, the kernel takes this TMA descriptor of the buffer instead of its address.
    std::optional<TensorMap> map;
    /// For a word that each run's sizes decide.
    std::optional<Extent> extent;
  };

  struct Tensor {
    std::string name;
    DType dtype = DType::F32;
    std::vector<std::int64_t> shape;
    /// The axis whose size depends on the data, or -1; and where in the state a run leaves that size.
    std::int64_t open_axis = -1;
    std::int64_t count_offset = 0;
    /// In a bundle with ranges: each axis in terms of those. `shape` is then the largest.
    std::vector<Extent> sizes;

    [[nodiscard]] std::int64_t bytes() const;
  };

  /// The source is for the emulator.
  struct Module {
    Span cubin;
    Span source;
    /// What comes before `source`, and other modules share.
    Span header;
  };

  /// The runs that a kernel serves are those in which each such extent is at most so large.
  struct Limit {
    Extent extent;
    std::int64_t most = 0;

    bool operator==(const Limit&) const = default;
  };

  struct Step {
    std::size_t layer = 0;
    std::size_t module = 0;
    /// `launch.arguments` is unused; the step's `arguments` replace it.
    Launch launch;
    std::vector<Argument> arguments;
    /// The earlier steps that must have finished.
    std::vector<std::size_t> after;
    /// Kernels for smaller sizes. A run takes the first whose `limits` it is within, and else the step
    /// itself.
    std::vector<Step> variants;
    std::vector<Limit> limits;
  };

  /// An activation that a layer reads or writes.
  struct Operand {
    std::string name;
    DType dtype = DType::F32;
    std::int64_t elements = 0;
    Argument place;
    /// Of a channel slice: the elements of a pixel, and those from one pixel to the next. Otherwise 0.
    std::int64_t channels = 0;
    std::int64_t pitch = 0;
    /// Of an output whose `elements` each run's sizes decide.
    std::optional<Extent> extent;

    /// The elements from its first to its last.
    [[nodiscard]] std::int64_t span() const;
  };

  /// What a report says of a layer. All is 0 in bundles of early releases.
  struct Cost {
    std::int64_t flops = 0;
    std::int64_t weight_bytes = 0;
    std::int64_t activation_bytes = 0;
    double roofline_us = 0;
    /// The log's time, if it has one. For a generated kernel, an estimate.
    double time_us = 0;
  };

  struct Layer {
    std::string name;
    /// Empty for a generated kernel, which is not tuned.
    std::string workload;
    /// False where the kernel was chosen by prediction.
    bool tuned = true;
    /// Those of a workload, for `kernfit check`. Bundles of early releases list none.
    std::vector<Operand> operands;
    /// The model's nodes that it computes.
    std::vector<std::string> nodes;
    Cost cost;
    /// For a layer with a range of sizes: those that its kernels were made for, such as "n=8".
    std::vector<std::string> kernels_for;

    /// The type that its workload names, if any.
    [[nodiscard]] std::string dtype() const;
  };

  std::string target;
  std::int64_t arch = 0;
  /// The GPU that its layers were measured on, as its driver names it; empty and 0 if there is none.
  std::string device;
  std::int64_t sm_count = 0;
  /// The newest CUDA release among its cubins.
  std::int64_t cuda = 0;

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Layer> layers;
  std::vector<Module> modules;
  std::vector<Step> steps;
  Span weights;
  std::int64_t arena_bytes = 0;
  std::int64_t state_bytes = 0;
  /// What a run can get wrong about the sizes that depend on its data. It leaves an int32_t in the state: 0,
  /// or the number from 1 of the first guard that it broke.
  std::vector<std::string> guards;
  std::int64_t status_offset = 0;
  /// The sizes that each run chooses.
  SizeRanges ranges;
  /// The same model for other input shapes. Each has its own inputs, outputs, layers, steps, guards and
  /// ranges, and shares the rest.
  std::vector<Bundle> other_shapes;

  std::string_view data;
  /// Keeps `data` alive.
  std::shared_ptr<const void> owner;

  [[nodiscard]] std::string_view bytes_of(Span span) const {
    return data.substr(static_cast<std::size_t>(span.offset), static_cast<std::size_t>(span.size));
  }
  [[nodiscard]] std::string source_of(const Module& module) const {
    return std::string(bytes_of(module.header)).append(bytes_of(module.source));
  }
  /// Itself, and then the other shapes.
  [[nodiscard]] std::vector<const Bundle*> all_shapes() const;
  [[nodiscard]] bool has_one_shape() const { return ranges.empty() && other_shapes.empty(); }
  [[nodiscard]] std::int64_t device_bytes() const;
  /// The oldest format that can hold it, so that runtimes in the field read all that they can run.
  [[nodiscard]] std::uint32_t version() const;
};

std::string_view to_string(Bundle::Region region);

/// Whether their inputs and outputs differ in their sizes only.
bool have_like_tensors(const Bundle& one, const Bundle& other);

/// Whether the file starts as a bundle does.
bool is_bundle(const std::filesystem::path& path);
/// Throws InputError for a file that is foreign, cut, altered or of a newer version.
Bundle read_bundle(const std::filesystem::path& path);
void write_bundle(const std::filesystem::path& path, const Bundle& bundle);

/// All of a bundle but its data, as JSON.
std::string manifest_of(const Bundle& bundle);

/// Throws std::exception for a manifest of another form, or one that points outside the bundle.
Bundle bundle_from(std::string_view manifest, std::string_view data);

}  // namespace kernfit
