#include "kernels/ops/map/tiled_map.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "kernels/ir/expr_math.h"
#include "kernels/ir/tile_printer.h"

namespace kernfit {
namespace {

constexpr std::int64_t kThreads = 256;
constexpr std::int64_t kLargestTile = 32;
/// Of a tile. This bounds its code, and the time to compile it.
constexpr std::int64_t kMostStatements = 4096;

constexpr std::int64_t kCostlyElement = 100;

/// The output as a matrix of `width` columns, in tiles of `rows` by `columns`.
struct Tile {
  std::int64_t width = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  expr::PrintedTile printed;

  [[nodiscard]] std::int64_t size() const { return rows * columns; }
};

Tile printed(const Mapping& mapping, Tile tile) {
  const std::array<expr::TileVariable, 2> variables = {
      {{"row", product(mapping.shape) / tile.width / tile.rows}, {"column", tile.width / tile.columns}}};
  std::vector<expr::Affine> elements;
  elements.reserve(static_cast<std::size_t>(tile.size()));
  for (std::int64_t i = 0; i < tile.size(); ++i) {
    elements.push_back({{{"row", tile.rows * tile.width}, {"column", tile.columns}},
                        i / tile.columns * tile.width + i % tile.columns});
  }
  Expr position = expr::variable("element", DType::I32);
  if (const std::int64_t channels = mapping.pitch > 0 ? mapping.shape.back() : 0; channels > 0)
    position = index_quotient(position, channels) * mapping.pitch + index_remainder(position, channels);
  tile.printed = print_tile(mapping.code->root(), position, mapping.code->tensors(), variables, elements);
  return tile;
}

/// One run of elements, and then a tile at each boundary between two axes.
std::vector<Tile> candidates(const Mapping& mapping, std::int64_t largest) {
  const std::int64_t elements = product(mapping.shape);
  // No tile may reach past a run's last element.
  const std::int64_t step = mapping.elements.value_or(elements).step();
  std::vector<Tile> all = {{elements, 1, std::gcd(step, std::min<std::int64_t>(largest, 8))}};
  const std::int64_t vector = std::min(16 / size_of(mapping.code->type()), 8);
  std::int64_t width = 1;
  for (std::size_t axis = mapping.shape.size(); axis-- > 1;) {
    width *= mapping.shape[axis];
    if (mapping.shape[axis] == 1 || step % width != 0) continue;
    // A narrow matrix, such as an image's three channels, is taken whole.
    const std::int64_t columns =
        width <= 8 ? width : std::gcd(width, std::clamp<std::int64_t>(largest / 4, 1, vector));
    if (2 * columns > largest) continue;
    const std::int64_t room = floor_power_of_two(largest / columns);
    const std::int64_t rows = std::gcd(step / width, std::min<std::int64_t>(room, 8));
    if (rows > 1) all.push_back({width, rows, columns});
  }
  return all;
}

}  // namespace

Generated tiled_map(const Mapping& mapping, const Target& target) {
  // A small tensor's time is that of one thread, so it is spread over as many as it has elements.
  const std::int64_t elements = product(mapping.shape);
  const std::int64_t room =
      std::min({kLargestTile, elements / (128 * std::max<std::int64_t>(target.sm_count, 1)),
                kMostStatements / (mapping.code->cost() + 1)});
  Tile tile;
  for (const Tile& candidate : candidates(mapping, floor_power_of_two(room))) {
    Tile next = printed(mapping, candidate);
    // A run is coalesced best, so a tile of several rows must save a quarter of the accesses.
    if (next.rows == 1 || (tile.rows == 1 ? 4 : 3) * next.printed.accesses * tile.size() <
                              3 * tile.printed.accesses * next.size())
      tile = std::move(next);
  }
  // Where one element is much work and loads vectors by itself, more threads hide more latency.
  const Extent run_elements = mapping.elements.value_or(elements);
  if (mapping.code->cost() >= kCostlyElement && !mapping.shape.empty() &&
      run_elements.step() % mapping.shape.back() == 0) {
    Tile single = printed(mapping, {mapping.shape.back()});
    if (single.printed.accesses * tile.size() < 2 * tile.printed.accesses) tile = std::move(single);
  }
  const std::int64_t across = tile.width / tile.columns;
  const std::int64_t down = elements / tile.width / tile.rows;
  const std::int64_t wide = floor_power_of_two(2 * across - 1);
  const std::int64_t tall = floor_power_of_two(2 * down - 1);
  const std::int64_t block_across =
      std::max(std::min<std::int64_t>(wide, 16), kThreads / std::min(tall, kThreads));
  const bool is_one_row = tile.width == elements;
  const Extent run_across = is_one_row ? ceil_div(run_elements, tile.columns) : across;
  const Extent run_down = is_one_row ? 1 : ceil_div(run_elements, tile.width * tile.rows);
  const Extent blocks = ceil_div(run_across, block_across) * ceil_div(run_down, kThreads / block_across);
  return {
      {.header = "kernels/ops/map/tiled_map.cuh",
       .type = "kf::TiledMap",
       .constants = {{"kTilesAcross", across},
                     {"kBlockAcross", block_across},
                     {"kWarpAcross", std::min<std::int64_t>(block_across, 8)}},
       .members = "  static KF_DEVICE void tile(int row, int column, const char* const* inputs, Sizes sizes, "
                  "char* output) {\n" +
                  tile.printed.body + "  }\n",
       .sizes = {{"tiles_across", run_across}, {"tiles_down", run_down}}},
      ceil_div(across, block_across) * ceil_div(down, kThreads / block_across),
      kThreads,
      mapping.elements ? std::optional(blocks) : std::nullopt};
}

}  // namespace kernfit
