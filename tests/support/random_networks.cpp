#include "tests/support/random_networks.h"

#include <cmath>
#include <numeric>

#include "core/arithmetic.h"

namespace kernfit::test {
namespace {

using Name = std::string;

Shape shuffled(std::int64_t count, Dice& dice) {
  Shape order(static_cast<std::size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = order.size(); i > 1; --i)
    std::swap(order[i - 1], order[static_cast<std::size_t>(dice.between(0, static_cast<int>(i) - 1))]);
  return order;
}

class Blocks {
 public:
  explicit Blocks(GraphBuilder& builder) : b_(builder) {}

  Name stem() {
    const std::int64_t images = b_.dice.between(1, 2);
    const std::int64_t side = b_.dice.between(7, 12);
    if (b_.dice.between(0, 1) == 0) return conv(b_.input({images, 3, side, 8}), width(), 3, 2);
    Name x = b_.node("Cast", {b_.input({images, side, 8, 3}, 2)}, {{"to", {kFloat}}});
    x = b_.node("Transpose", {b_.node("Div", {x, b_.constant({}, 200, 255)})}, {{"perm", {0, 3, 1, 2}}});
    return conv(b_.node("Sub", {x, b_.constant({3, 1, 1}, 0.3, 0.5)}), width(), 3, 2);
  }

  Name block(std::int64_t kind, const Name& x) {
    const std::int64_t c = channels(x);
    switch (kind % kBlockKinds) {
      case 0: return split_and_join(x);
      case 1: return b_.node("Add", {x, conv(conv(x, c, 3, 1, c), c, 1)});
      case 2: return squeeze_and_excite(x);
      case 3: return dense_block(x);
      case 4: return attention(x);
      case 5: return convnext(x);
      case 6: return conv(conv(x, width(), 3), width(), 1);
      case 7: return b_.node("Add", {conv(conv(x, width(), 3), c, 3), conv(conv(x, width(), 3), c, 3)});
      case 8: return pyramid(x);
      case 9: return b_.node("Mul", {conv(x, c, 1), conv(x, c, 3)});
      case 10: return nested_joins(x);
      case 11: return soft_argmax(x);
      case 12: return b_.node("Add", {x, bare_conv(conv(conv(x, 2 * c, 1), 2 * c, 3, 1, 2 * c), c, 1)});
      case 13: return down_and_up(x);
      case 14: return shifted_windows(x);
      case 15: return bottleneck(x);
      case 16: return feature_pyramid(x);
      default: return half_attended(x);
    }
  }

 private:
  std::int64_t width() { return b_.dice.one_of<std::int64_t>({8, 16, 24}); }
  [[nodiscard]] std::int64_t channels(const Name& x) const { return b_.shape(x)[1]; }

  Name weights(const Shape& shape, std::int64_t terms) {
    const double most = std::sqrt(6 / static_cast<double>(terms));
    return b_.constant(shape, -most, most);
  }

  Name silu(const Name& x) { return b_.node("Mul", {x, b_.node("Sigmoid", {x})}); }

  Name bare_conv(const Name& x, std::int64_t k, std::int64_t r, std::int64_t stride = 1,
                 std::int64_t groups = 1) {
    const std::int64_t c = channels(x) / groups;
    return b_.node("Conv", {x, weights({k, c, r, r}, c * r * r), b_.constant({k}, -0.3, 0.3)},
                   {{"pads", Shape(4, r / 2)}, {"strides", {stride, stride}}, {"group", {groups}}});
  }

  Name conv(const Name& x, std::int64_t k, std::int64_t r, std::int64_t stride = 1, std::int64_t groups = 1) {
    return silu(bare_conv(x, k, r, stride, groups));
  }

  Name linear(const Name& x, std::int64_t n, bool has_bias = true) {
    const std::int64_t k = b_.shape(x).back();
    const Name product = b_.node("MatMul", {x, b_.node("Transpose", {weights({n, k}, 2 * k)})});
    return has_bias ? b_.node("Add", {product, b_.constant({n}, -0.3, 0.3)}) : product;
  }

  Name slice(const Name& x, std::int64_t first, std::int64_t end) {
    return b_.node("Slice", {x, b_.integers({first}), b_.integers({end}), b_.integers({1})});
  }

  Name join(std::vector<Name> parts) { return b_.node("Concat", std::move(parts), {{"axis", {1}}}); }
  Name reshape(const Name& x, const Shape& shape) { return b_.node("Reshape", {x, b_.integers(shape)}); }
  Name transpose(const Name& x, const Shape& order) { return b_.node("Transpose", {x}, {{"perm", order}}); }

  Name split_and_join(const Name& x) {
    const std::int64_t half = width();
    const Name both = conv(x, 2 * half, 1);
    const Name second = slice(both, half, 2 * half);
    return conv(join({slice(both, 0, half), second, b_.node("Add", {second, conv(second, half, 3)})}),
                width(), 1);
  }

  Name squeeze_and_excite(const Name& x) {
    const Name hidden = conv(b_.node("GlobalAveragePool", {x}), b_.dice.between(2, 9), 1);
    return conv(b_.node("Mul", {b_.node("Sigmoid", {bare_conv(hidden, channels(x), 1)}), x}), width(), 1);
  }

  Name dense_block(const Name& x) {
    const auto layer = [&](const Name& all, std::int64_t r) {
      const Shape row = {channels(all)};
      const Name normal =
          b_.node("BatchNormalization", {all, b_.constant(row, 0.5, 1), b_.constant(row, 0, 0.5),
                                         b_.constant(row, -0.2, 0.2), b_.constant(row, 0.5, 1)});
      return bare_conv(b_.node("Relu", {normal}), 8, r);
    };
    const Name first = layer(x, 3);
    return conv(join({x, first, layer(join({x, first}), 1)}), width(), 1);
  }

  Name attention(const Name& x) {
    const Shape shape = b_.shape(x);
    const std::int64_t tokens = shape[2] * shape[3];
    const Name rows = transpose(reshape(x, {shape[0], shape[1], tokens}), {0, 2, 1});
    const auto heads = [&](bool has_bias, const Shape& order) {
      return transpose(reshape(linear(rows, 16, has_bias), {shape[0], tokens, 2, 8}), order);
    };
    const Name queries = heads(true, {0, 2, 1, 3});
    const Name keys = heads(false, {0, 2, 3, 1});
    const Name values = heads(true, {0, 2, 1, 3});
    const Name mixed = b_.node("MatMul", {b_.node("Softmax", {b_.node("MatMul", {queries, keys})}), values});
    return reshape(transpose(mixed, {0, 1, 3, 2}), {shape[0], 16, shape[2], shape[3]});
  }

  Name down_and_up(const Name& x) {
    const Name pooled =
        b_.node("MaxPool", {conv(x, width(), 3)}, {{"kernel_shape", {2, 2}}, {"strides", {2, 2}}});
    Shape sizes = b_.shape(pooled);
    for (const std::size_t axis : {2, 3}) sizes[axis] *= 2;
    return conv(b_.node("Resize", {pooled, "", "", b_.integers(sizes)}), width(), 3);
  }

  /// Exporters put the projection shortcut before the block's last layer, or after it.
  Name bottleneck(const Name& x) {
    const std::int64_t stride = b_.dice.between(1, 2);
    const std::int64_t k = width();
    const Name middle = conv(x, width(), 3, stride);
    const Name early = b_.dice.between(0, 1) == 0 ? bare_conv(x, k, 1, stride) : "";
    const Name last = b_.node("Mul", {bare_conv(middle, k, 1), b_.constant({k, 1, 1}, 0.5, 1)});
    return b_.node("Relu", {b_.node("Add", {last, early.empty() ? bare_conv(x, k, 1, stride) : early})});
  }

  Name feature_pyramid(const Name& x) {
    Shape sizes = b_.shape(x);
    for (const std::size_t axis : {2, 3}) sizes[axis] *= 2;
    const Name fine = conv(b_.node("Resize", {x, "", "", b_.integers(sizes)}), width(), 3);
    const Name coarse = conv(fine, width(), 3, 2);
    sizes[1] = channels(coarse);
    return conv(join({b_.node("Resize", {coarse, "", "", b_.integers(sizes)}), fine}), width(), 1);
  }

  Name half_attended(const Name& x) {
    const Name both = conv(x, 32, 3);
    return conv(join({slice(both, 0, 16), conv(slice(both, 16, 32), 16, 3)}), width(), 1);
  }

  Name layer_norm(const Name& x) {
    const Shape row = {b_.shape(x).back()};
    return b_.node("LayerNormalization", {x, b_.constant(row, 0.5, 1), b_.constant(row, -0.3, 0.3)});
  }

  /// Moves the first `count` entries of an axis to its end.
  Name roll(const Name& x, std::int64_t axis, std::int64_t count) {
    const auto part = [&](std::int64_t first, std::int64_t end) {
      return b_.node("Slice", {x, b_.integers({first}), b_.integers({end}), b_.integers({axis})});
    };
    return b_.node("Concat", {part(count, INT32_MAX), part(0, count)}, {{"axis", {axis}}});
  }

  /// As torchvision's Swin has it, with windows two pixels wide.
  Name shifted_windows(const Name& x) {
    const Name image = transpose(conv(x, 16, 3), {0, 2, 3, 1});
    const Shape shape = b_.shape(image);
    const std::int64_t tall = shape[1] % 2 == 0 ? 2 : shape[1];
    const std::int64_t windows = shape[0] * shape[1] / tall * shape[2] / 2;
    Name y = roll(roll(b_.node("Pad", {layer_norm(image), b_.integers(Shape(8, 0))}), 1, 1), 2, 1);
    y = reshape(
        transpose(reshape(y, {shape[0], shape[1] / tall, tall, shape[2] / 2, 2, 16}), {0, 1, 3, 2, 4, 5}),
        {windows, 2 * tall, 16});
    const auto heads = [&](const Shape& order) {
      return transpose(reshape(linear(y, 16), {windows, 2 * tall, 2, 8}), order);
    };
    const Name queries = heads({0, 2, 1, 3});
    const Name scores = b_.node("MatMul", {queries, heads({0, 2, 3, 1})});
    const Name weights =
        b_.node("Softmax", {b_.node("Add", {scores, b_.constant({1, 2, 2 * tall, 2 * tall}, -1, 1)})});
    y = linear(reshape(transpose(b_.node("MatMul", {weights, heads({0, 2, 1, 3})}), {0, 2, 1, 3}),
                       {windows, 2 * tall, 16}),
               16);
    y = reshape(
        transpose(reshape(y, {shape[0], shape[1] / tall, shape[2] / 2, tall, 2, 16}), {0, 1, 3, 2, 4, 5}),
        shape);
    return transpose(b_.node("Add", {image, roll(roll(y, 1, shape[1] - 1), 2, shape[2] - 1)}), {0, 3, 1, 2});
  }

  Name convnext(const Name& x) {
    const std::int64_t c = channels(x);
    Name y = transpose(bare_conv(x, c, 5, 1, c), {0, 2, 3, 1});
    y = transpose(linear(b_.node("Gelu", {linear(layer_norm(y), 2 * c)}), c), {0, 3, 1, 2});
    return b_.node("Add", {b_.node("Mul", {b_.constant({c, 1, 1}, 0.2, 1), y}), x});
  }

  /// With a part that no layer writes, and one that is there twice.
  Name pyramid(const Name& x) {
    const Name pooled = b_.node("MaxPool", {x}, {{"kernel_shape", {3, 3}}, {"pads", {1, 1, 1, 1}}});
    return conv(join({b_.node("Abs", {x}), pooled, x, pooled}), width(), 1);
  }

  /// One of its widths leaves the later parts unaligned.
  Name nested_joins(const Name& x) {
    const Name inner = join({conv(x, 8, 1), conv(x, width(), 3)});
    const Name outer = join({conv(x, 8, 1), inner, conv(x, 6, 1), conv(x, 10, 1)});
    b_.output(inner);
    return conv(outer, width(), 1);
  }

  Name soft_argmax(const Name& x) {
    const Name bins = b_.node("Softmax", {x}, {{"axis", {1}}});
    return b_.node("Add", {x, b_.node("Conv", {bins, b_.constant({1, channels(x), 1, 1}, 0, 2)})});
  }

  GraphBuilder& b_;
};

Name moved(GraphBuilder& b, const Name& x, int type) {
  const Shape shape = b.shape(x);
  const std::int64_t axis = b.dice.between(0, static_cast<int>(shape.size()) - 1);
  const std::int64_t size = shape[static_cast<std::size_t>(axis)];
  const auto pick = [&](std::int64_t most) {
    return std::min(most, b.dice.one_of<std::int64_t>({1, 2, 4, 8, 8, 16}));
  };
  switch (b.dice.between(0, 8)) {
    case 0:
    case 1: return b.node("Transpose", {x}, {{"perm", shuffled(std::ssize(shape), b.dice)}});
    case 2: {
      const std::int64_t factor = std::gcd(product(shape), b.dice.one_of<std::int64_t>({6, 8, 16}));
      const std::int64_t rest = product(shape) / factor;
      return b.node("Reshape", {x, b.integers({std::gcd(rest, 12), rest / std::gcd(rest, 12), factor})});
    }
    case 3:
      return b.node("Slice", {x, b.integers({pick(size / 3)}), b.integers({size}), b.integers({axis}),
                              b.integers({b.dice.one_of<std::int64_t>({1, 1, 2})})});
    case 4: {
      Shape other = shape;
      other[static_cast<std::size_t>(axis)] = pick(size);
      return b.node("Concat", {b.input(other, type), x}, {{"axis", {axis}}});
    }
    case 5: return b.node("Pad", {x, b.integers({pick(size), pick(size)}), "", b.integers({axis})});
    case 6: {
      Shape places = shuffled(size, b.dice);
      places.front() -= size;
      return b.node("Gather", {x, b.integers(places)}, {{"axis", {axis}}});
    }
    case 7: {
      Shape other = shape;
      other[static_cast<std::size_t>(axis)] = 1;
      return b.node("Max", {x, b.input(other, type)});
    }
    default: return size > 8 ? x : b.node("Min", {x, b.node("ReduceMax", {x, b.integers({axis})})});
  }
}

}  // namespace

GraphBuilder random_network(int seed, int first_kind, int blocks) {
  GraphBuilder builder(seed);
  Blocks make(builder);
  Name x = make.stem();
  for (const std::int64_t kind : shuffled(blocks, builder.dice)) x = make.block(first_kind + kind, x);
  builder.output(x);
  return builder;
}

GraphBuilder random_movements(int seed) {
  GraphBuilder builder(seed);
  for (const int type : {int{kFloat}, int{kFloat16}, builder.dice.one_of<int>({2, kInt32, kInt64})}) {
    Shape shape = {builder.dice.one_of<std::int64_t>({1, 2, 3})};
    while (product(shape) < 3000)
      shape.push_back(builder.dice.one_of<std::int64_t>({3, 4, 7, 8, 16, 24, 40}));
    Name x = builder.input(shape, type);
    for (int step = builder.dice.between(1, 5); step > 0; --step) x = moved(builder, x, type);
    builder.output(builder.node("Cast", {x}, {{"to", {builder.dice.one_of<int>({type, kFloat, kFloat16})}}}));
  }
  return builder;
}

}  // namespace kernfit::test
