// What TOPI's CUDA templates compute, and the threads and shared memory that their schedules give a block.

#include <map>

#include "core/arithmetic.h"
#include "core/text.h"
#include "interop/autotvm/autotvm_log.h"

namespace kernfit {
namespace {

using Sizes = std::vector<std::int64_t>;

enum class Kind { Direct, Tutorial, Winograd, Depthwise, Grouped, ChannelsLast, Matmul };

std::optional<Kind> kind_of(const AutoTvmRecord& record) {
  static const std::map<std::string_view, Kind> kinds = {
      {"conv2d_nchw.cuda", Kind::Direct},
      {"topi_nn_conv2d.direct", Kind::Direct},
      {"conv2d_no_batching", Kind::Tutorial},
      {"tutorial/conv2d_no_batching", Kind::Tutorial},
      {"conv2d_nchw_winograd.cuda", Kind::Winograd},
      {"topi_nn_conv2d.winograd", Kind::Winograd},
      {"depthwise_conv2d_nchw.cuda", Kind::Depthwise},
      {"topi_nn_depthwise_conv2d_nchw.direct", Kind::Depthwise},
      {"group_conv2d_nchw.cuda", Kind::Grouped},
      {"topi_nn_group_conv2d_nchw.direct", Kind::Grouped},
      {"conv2d_nhwc.cuda", Kind::ChannelsLast},
      {"conv2d_nhwc.gpu", Kind::ChannelsLast},
      {"conv2d_nhwc_tensorcore.cuda", Kind::ChannelsLast},
      {"batch_matmul.cuda", Kind::Matmul},
      {"dense_small_batch.cuda", Kind::Matmul},
      {"dense_small_batch.gpu", Kind::Matmul},
      {"dense_large_batch.cuda", Kind::Matmul},
      {"dense_large_batch.gpu", Kind::Matmul}};
  const auto found = kinds.find(record.template_name);
  const bool is_cuda = record.target.starts_with("cuda") || record.target.starts_with("nvptx");
  return is_cuda && found != kinds.end() ? std::optional(found->second) : std::nullopt;
}

/// `count` numbers, of which the log may give fewer to be repeated.
Sizes sizes_of(const Json& json, std::size_t count, std::int64_t least = 1) {
  Sizes sizes =
      json.is_array() ? numbers_from_json<std::int64_t>(json) : Sizes{json.to_number<std::int64_t>()};
  const auto is_bad = [&](std::int64_t size) { return size < least || size > INT32_MAX; };
  if (sizes.empty() || count % sizes.size() != 0 || std::ranges::any_of(sizes, is_bad))
    throw input_error("{} is not {} sizes", printable(json_text(json)), count);
  for (std::size_t i = 0; sizes.size() < count; ++i) sizes.push_back(sizes[i]);
  return sizes;
}

struct Conv {
  /// N, C, H, W.
  Sizes input;
  /// K, C of a group, R, S.
  Sizes filter;
  Sizes stride;
  Sizes dilation = {1, 1};
  /// Top, left, bottom, right.
  Sizes pad;
  std::string dtype = "float32";

  [[nodiscard]] std::string workload() const {
    return fmt::format(
        "conv2d:n={},c={},h={},w={},k={},r={},s={},stride={},pad={},dilation={},groups={},dtype={}", input[0],
        input[1], input[2], input[3], filter[0], filter[2], filter[3], fmt::join(stride, "x"),
        fmt::join(pad, "x"), fmt::join(dilation, "x"), input[1] / filter[1], dtype);
  }

  /// The inputs along an axis that so many outputs read with so many of the filter's taps.
  [[nodiscard]] std::int64_t span(std::size_t axis, std::int64_t outputs, std::int64_t taps) const {
    return saturating_add(saturating_multiply(outputs - 1, stride[axis]),
                          saturating_add(saturating_multiply(taps - 1, dilation[axis]), 1));
  }

  /// TOPI's words take no account of the stride.
  void set_pad(const Json& given) {
    if (!given.is_string()) {
      pad = sizes_of(given, 4, 0);
      return;
    }
    const std::int64_t down = given == "SAME" ? span(0, 1, filter[2]) - 1 : 0;
    const std::int64_t across = given == "SAME" ? span(1, 1, filter[3]) - 1 : 0;
    pad = {down - down / 2, across - across / 2, down / 2, across / 2};
  }
};

/// From N, H, W, CO, CI, KH, KW, the stride and the padding.
Conv tutorial_conv(const JsonArray& arguments) {
  const auto size = [&](std::size_t index) { return sizes_of(arguments.at(index), 1).front(); };
  Conv conv{{size(0), size(4), size(1), size(2)},
            {size(3), size(4), size(5), size(6)},
            sizes_of(arguments.at(7), 2)};
  conv.set_pad(arguments.at(8));
  return conv;
}

/// From two tensors, the stride, the padding and, in all but the oldest logs, the dilation.
Conv topi_conv(const JsonArray& arguments, Kind kind) {
  Conv conv{sizes_of(arguments.at(0).at(1), 4), sizes_of(arguments.at(1).at(1), 4),
            sizes_of(arguments.at(2), 2)};
  const Sizes input = conv.input;
  const Sizes filter = conv.filter;
  if (kind == Kind::ChannelsLast) {
    conv.input = {input[0], input[3], input[1], input[2]};
    conv.filter = {filter[3], filter[2], filter[0], filter[1]};
  }
  if (kind == Kind::Depthwise) conv.filter = {filter[0] * filter[1], 1, filter[2], filter[3]};
  if (!arguments.at(4).is_string()) conv.dilation = sizes_of(arguments.at(4), 2);
  conv.set_pad(arguments.at(3));
  conv.dtype = arguments.at(0).at(2).as_string();
  return conv;
}

/// A knob that splits a loop. Its first factor counts the tiles, or is -1 for as many as it takes.
struct Split {
  Split(const Json& knobs, std::string_view name, std::size_t least_factors) {
    if (!knobs.as_object().contains(name)) throw input_error("the record has no knob '{}'", name);
    factors = numbers_from_json<std::int64_t>(knobs.at(name));
    if (factors.size() < least_factors || std::ranges::min(std::span(factors).subspan(1)) < 1)
      throw input_error("the knob '{}' does not split a loop in {}", name, least_factors);
  }

  [[nodiscard]] std::int64_t tile() const { return product(std::span(factors).subspan(1)); }
  [[nodiscard]] bool covers(std::int64_t extent) const {
    return factors[0] == -1 ? extent % tile() == 0 : product(factors) == extent;
  }
  // The factors of a parallel loop are for blocks, virtual threads, threads, and one thread's own loop.
  [[nodiscard]] std::int64_t threads() const { return factors[2]; }
  [[nodiscard]] std::int64_t per_thread() const { return tile() / threads(); }

  Sizes factors;
};

/// The rows and columns of the filter that one step of the direct template takes.
std::pair<std::int64_t, std::int64_t> taps_of(const Conv& conv, const Json& knobs) {
  Split down(knobs, "tile_ry", 2);
  Split across(knobs, "tile_rx", 2);
  const std::int64_t rows = conv.filter[2];
  const std::int64_t columns = conv.filter[3];
  // Some old logs have the two exchanged.
  if (!(down.covers(rows) && across.covers(columns)) && across.covers(rows) && down.covers(columns))
    std::swap(down, across);
  return {std::min(down.tile(), rows), std::min(across.tile(), columns)};
}

/// A block stages the input and the weights of one step of its reduction. A depthwise one has a single step.
AutoTvmBlock direct_block(const Conv& conv, const Json& knobs, bool depthwise) {
  const Split f(knobs, "tile_f", 4);
  const Split y(knobs, "tile_y", 4);
  const Split x(knobs, "tile_x", 4);
  const auto [rows, columns] = depthwise ? std::pair(conv.filter[2], conv.filter[3]) : taps_of(conv, knobs);
  const std::int64_t channels = depthwise ? 1 : Split(knobs, "tile_rc", 2).tile();
  const std::int64_t planes =
      depthwise ? ceil_div(f.tile(), ceil_div(conv.filter[0], conv.input[1])) : channels;
  const std::int64_t terms = product({channels, rows, columns});
  const std::int64_t staged =
      saturating_add(product({planes, conv.span(0, y.tile(), rows), conv.span(1, x.tile(), columns)}),
                     saturating_multiply(f.tile(), terms));
  return {{x.threads(), y.threads(), f.threads()},
          staged,
          {{"threads_k", f.threads()},
           {"threads_p", y.threads()},
           {"threads_q", x.threads()},
           {"thread_k", f.per_thread()},
           {"thread_p", y.per_thread()},
           {"thread_q", x.per_thread()},
           {"terms", terms}}};
}

/// Of its batched matrix product. The transforms' blocks have 128 threads and no shared memory.
AutoTvmBlock winograd_block(const Json& knobs) {
  const Split b(knobs, "tile_b", 4);
  const Split y(knobs, "tile_y", 4);
  const Split x(knobs, "tile_x", 4);
  return {{x.threads(), y.threads(), b.threads()},
          product({b.tile(), Split(knobs, "tile_rc", 2).tile(), saturating_add(y.tile(), x.tile())})};
}

/// The second operand is transposed, unless a later TVM says otherwise after the output's shape and type.
std::string matmul_workload(const JsonArray& arguments) {
  const std::size_t rank = arguments.at(0).at(1).as_array().size() == 3 ? 3 : 2;
  const Sizes a = sizes_of(arguments.at(0).at(1), rank);
  const Sizes b = sizes_of(arguments.at(1).at(1), rank);
  const auto flag = [&](std::size_t index, bool fallback) {
    return index < arguments.size() ? arguments[index] == true || arguments[index] == 1 : fallback;
  };
  const bool trans_a = flag(4, false);
  const bool trans_b = flag(5, true);
  return fmt::format("matmul:b={},m={},n={},k={},trans_a={:d},trans_b={:d},dtype={}", rank == 3 ? a[0] : 1,
                     a[rank - (trans_a ? 1 : 2)], b[rank - (trans_b ? 2 : 1)], a[rank - (trans_a ? 2 : 1)],
                     trans_a, trans_b, std::string(arguments.at(0).at(2).as_string()));
}

/// A size that is only known at run time, or another layout than the template's name suggests.
bool has_unknown_form(const JsonArray& arguments) {
  return std::ranges::any_of(arguments, [](const Json& argument) {
    const JsonArray* tensor = argument.if_array();
    if (tensor == nullptr) return argument == "NHWC" || argument == "HWCN" || argument == "NCHW4c";
    return tensor->size() == 3 && tensor->front() == "TENSOR" &&
           !std::ranges::all_of(tensor->at(1).as_array(), &Json::is_number);
  });
}

}  // namespace

void apply_template(const JsonArray& arguments, AutoTvmRecord& record) {
  const std::optional<Kind> kind = kind_of(record);
  if (!kind || has_unknown_form(arguments)) return;
  if (kind == Kind::Matmul) {
    record.workload = matmul_workload(arguments);
    return;
  }
  const Conv conv = kind == Kind::Tutorial ? tutorial_conv(arguments) : topi_conv(arguments, *kind);
  record.workload = conv.workload();
  if (kind == Kind::Grouped || kind == Kind::ChannelsLast) return;
  // "float32" and "int8" end in their bits.
  const std::int64_t bits =
      parse_integer(conv.dtype.substr(conv.dtype.find_last_not_of("0123456789") + 1)).value_or(0);
  if (bits < 8) return;
  record.block = kind == Kind::Winograd ? winograd_block(record.knobs)
                                        : direct_block(conv, record.knobs, kind == Kind::Depthwise);
  record.block->shared_bytes = saturating_multiply(record.block->shared_bytes, bits / 8);
}

}  // namespace kernfit
