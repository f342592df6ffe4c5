// Runs of layers that one kernel can compute.

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "kernels/ops/chain/chain.h"
#include "kernels/ops/chain/scale.h"
#include "kernels/ops/chain/store.h"
#include "kernels/ops/conv2d/shape.h"
#include "kernels/ops/matmul/matmul.h"
#include "kernels/ops/rows/rows.h"
#include "model/graph/layer.h"

namespace kernfit {
namespace {

bool is_depthwise(const Layer& layer) {
  const Conv2d* conv = layer.operation->shape<Conv2d>();
  return conv != nullptr && conv->groups > 1;
}

/// A layer is offered to one chain at most, whether or not that is wanted. So any choice of chains has only
/// workloads that fusing all of them, or none, has too.
class ChainFinder {
 public:
  ChainFinder(std::vector<Layer>& layers, const Homes& homes, const LayerContext& context)
      : layers_(layers),
        homes_(homes),
        context_(context),
        graph_(context.graph),
        connections_(context.fusion.connections()) {
    for (Layer& layer : layers) by_output_[layer.output.value] = &layer;
  }

  /// Those that save the most traffic choose first.
  OfferedChains fuse() && {
    OfferedChains found;
    for (Layer& last : layers_) {
      Layer* middle = is_free(last) ? feeder_of(last) : nullptr;
      if (Layer* first = middle != nullptr ? feeder_of(*middle) : nullptr)
        offer({first, middle, &last}, last);
    }
    for (Layer& last : layers_) offer_norm(last);
    for (Layer& last : layers_) offer_shortcut(last);
    for (Layer& last : layers_) found.pooled_stem |= offer_pooled_stem(last);
    for (Layer& last : layers_) {
      std::optional<Layer> first = is_free(last) ? concat_before(last, homes_, context_) : std::nullopt;
      if (!first) first = scale_before(last);
      if (!first) continue;
      offer({&*first, &last}, last);
      offered_.erase(&*first);
    }
    offer_pairs([](const Layer& /*first*/, const Layer& last) { return is_depthwise(last); });
    offer_pairs([](const Layer& first, const Layer& /*last*/) { return is_depthwise(first); });
    offer_pairs([](const Layer& /*first*/, const Layer& /*last*/) { return true; });
    for (Layer& first : layers_) {
      std::optional<Layer> store = store_after(first);
      if (!store) continue;
      offer({&first, &*store}, first);
      offered_.erase(&*store);
    }
    std::erase_if(layers_, [](const Layer& layer) { return layer.nodes.empty(); });
    found.any = !offered_.empty();
    return found;
  }

 private:
  [[nodiscard]] bool is_free(const Layer& layer) const {
    return layer.kind == Layer::Kind::Single && may_follow(layer);
  }

  [[nodiscard]] bool may_follow(const Layer& layer) const {
    return !offered_.contains(&layer) && layer.inputs.contains("input") &&
           !graph_.tensor(layer.first->inputs[0]).bounded;
  }

  /// The reshapes and transposes from `source` to the layer, if nothing else reads any of their values.
  [[nodiscard]] std::optional<std::vector<const Node*>> views_between(const std::string& source,
                                                                      const Layer& layer) const {
    std::vector<const Node*> views;
    std::size_t readers = std::max<std::size_t>(layer.parts.size(), 1);
    for (std::string value = layer.first->inputs[0];
         connections_.readers(value).size() == std::exchange(readers, 1);) {
      if (value == source) return views;
      const Node* view = connections_.producer(value);
      if (view == nullptr || view->outputs.size() != 1 || !view->has_input(0)) break;
      views.insert(views.begin(), view);
      value = view->inputs[0];
    }
    return std::nullopt;
  }

  /// The layer whose output buffer is this one's input buffer, and is read by nothing else.
  [[nodiscard]] Layer* feeder_of(const Layer& layer) const {
    if (!may_follow(layer)) return nullptr;
    const Operand& input = layer.inputs.at("input");
    const auto [root, arrangement] = context_.trace(input.value);
    const auto feeder = by_output_.find(root.value);
    if (feeder == by_output_.end() || !is_free(*feeder->second) || feeder->second->is_unscaled_mean() ||
        product(root.shape) != product(input.shape) ||
        product(arrangement.view.shape) != product(input.shape) || !views_between(root.value, layer))
      return nullptr;
    const std::optional<Strided> view = arrangement.view.reshaped(input.shape);
    return view && view->offset == 0 && (input.order.empty() ? *view : view->permuted(input.order)).is_dense()
               ? feeder->second
               : nullptr;
  }

  /// Whether the value is in that type already. Rounding it before a scale could lose more than after.
  [[nodiscard]] bool is_stored_as(const std::string& value, DType dtype) const {
    const auto is_layers = [&](const std::string& part) {
      const auto layer = by_output_.find(context_.trace(part).root.value);
      return layer != by_output_.end() && layer->second->output_type() == dtype;
    };
    const Node* concat = connections_.producer(value, "Concat");
    return concat != nullptr ? std::ranges::all_of(concat->inputs, is_layers) : is_layers(value);
  }

  /// The element-wise nodes before a convolution, as a layer.
  [[nodiscard]] std::optional<Layer> scale_before(const Layer& layer) const {
    const Conv2d* conv = is_free(layer) ? layer.operation->shape<Conv2d>() : nullptr;
    if (conv == nullptr || layer.scaling.input || context_.shape(layer.first->inputs[0]).size() != 4)
      return std::nullopt;
    const Prologue prologue = context_.fusion.fuse_before(*layer.first);
    const Tensor& source = graph_.tensor(prologue.source);
    if (!source.shape || source.bounded || source.constant) return std::nullopt;
    const DType stored = layer.input_type();
    Scale scale{conv->n,
                conv->c,
                conv->h,
                conv->w,
                !prologue.gate.empty(),
                stored,
                false,
                {conv->math.dtype, false, prologue.epilogue},
                0,
                prologue.upsample};
    if (std::ranges::count(graph_.inputs, prologue.source, &DeclaredTensor::name) > 0 &&
        graph_.parent == nullptr) {
      scale.input = dtype_of(source.type).value_or(DType::Bool);
      scale.planar = !prologue.transposes && conv->c > 1 && scale.input_h() * scale.input_w() > 1;
    } else if (prologue.nodes.empty() || !is_stored_as(prologue.source, stored)) {
      return std::nullopt;
    }
    const bool computes =
        scale.per_image || scale.upsample > 1 || !prologue.affine.empty() || !prologue.epilogue.steps.empty();
    if ((!computes && !scale.planar && scale.input == stored) ||
        (scale.input != stored && scale.input != DType::F32 && scale.input != DType::U8) ||
        (scale.per_image && !is_stored_as(prologue.gate, stored)))
      return std::nullopt;

    const Node* first = prologue.nodes.empty() ? layer.first : prologue.nodes.front();
    Layer made{make_scale(scale), first, first};
    made.inputs = {
        {"input", scale.planar || prologue.transposes ? Operand{prologue.source, *source.shape}
                                                      : channels_last(prologue.source, *source.shape)},
        {"weight",
         scale.per_image ? Operand{prologue.gate, {conv->n, conv->c}} : Operand{.shape = {conv->c}}},
        {"bias", {.shape = {conv->c}, .factor = 0}}};
    made.output.value = layer.first->inputs[0];
    made.affine = prologue.affine;
    made.nodes = prologue.nodes;
    return made;
  }

  /// The model's output that the layer's is, in another type or layout, as a layer.
  [[nodiscard]] std::optional<Layer> store_after(const Layer& layer) const {
    const Operand& output = layer.output;
    if (!is_free(layer) || layer.scaling.is_scaled() || size_of(layer.input_type()) == 1 ||
        graph_.parent != nullptr || output.shape.empty())
      return std::nullopt;
    std::string value = output.value;
    const auto next = [&] {
      return connections_.readers(value).size() == 1 ? connections_.readers(value).front() : nullptr;
    };
    while (next() != nullptr && next()->outputs.size() == 1 && graph_.tensor(next()->outputs[0]).reshaped)
      value = next()->outputs[0];
    if (connections_.readers(value).size() != 1 || std::ranges::count(graph_.outputs, value) != 1)
      return std::nullopt;
    const std::int64_t channels = layer.columns();
    const bool planar = !Arrangement::stored(output.shape, output.order).view.is_dense();
    const std::int64_t images = planar ? output.shape[0] : 1;
    const Store store{images,
                      channels,
                      product(output.shape) / images / channels,
                      layer.output_type(),
                      dtype_of(graph_.tensor(value).type).value_or(DType::Bool),
                      planar};
    if ((planar && layer.operation->op() != "conv2d") ||
        (store.output == store.dtype ? !planar : store.output != DType::F32) || images > kLargestSide)
      return std::nullopt;
    return Layer{.operation = make_store(store),
                 .first = layer.first,
                 .last = layer.last,
                 .output = {output.value, output.shape},
                 .model_output = value};
  }

  void offer_pairs(const std::function<bool(const Layer& first, const Layer& last)>& wanted) {
    for (Layer& last : layers_) {
      Layer* first = is_free(last) ? feeder_of(last) : nullptr;
      if (first != nullptr && wanted(*first, last)) offer({first, &last}, last);
    }
  }

  [[nodiscard]] bool has_constant_parameters(const Layer& layer) const {
    return std::ranges::all_of(layer.inputs, [&](const auto& input) {
      const auto& [name, operand] = input;
      return name == "input" || name == "residual" || operand.value.empty() ||
             graph_.tensor(operand.value).constant;
    });
  }

  void offer_norm(Layer& last) {
    const Matmul* plain = last.operation->shape<Matmul>();
    Layer* norm = plain != nullptr && plain->takes_row_norm() && plain->trans_b ? feeder_of(last) : nullptr;
    const LayerNorm* keys = norm != nullptr ? norm->operation->shape<LayerNorm>() : nullptr;
    if (keys == nullptr || keys->n != plain->k || keys->dtype != plain->math.dtype ||
        !has_constant_parameters(*norm) || !has_constant_parameters(last))
      return;
    Matmul matmul = *plain;
    matmul.row_norm = keys->epsilon;
    std::vector<Epilogue::Step>& steps = matmul.math.epilogue.steps;
    if (!matmul.math.epilogue.starts_with_bias()) steps.insert(steps.begin(), {Epilogue::Kind::Bias});
    if (steps.size() > Epilogue::kMaxSteps) return;
    OperationPtr& operation = chains_[{matmul.text()}];
    if (!operation) operation = make_matmul(matmul);
    offer({norm, &last}, last, operation, Layer::Kind::Normalized);
  }

  bool offer_pooled_stem(Layer& pool) {
    const bool is_wanted = context_.options.forms.pools_stems && pool.operation->op() == "pool2d";
    Layer* stem = is_wanted && is_free(pool) ? feeder_of(pool) : nullptr;
    std::optional<Layer> scale = stem != nullptr ? scale_before(*stem) : std::nullopt;
    if (!scale) return false;
    offer({&*scale, stem, &pool}, pool);
    return offered_.erase(&*scale) > 0;
  }

  void offer_shortcut(Layer& last) {
    if (!is_free(last) || !last.inputs.contains("residual")) return;
    const std::string& residual = last.inputs.at("residual").value;
    const auto found = by_output_.find(residual);
    if (found == by_output_.end() || connections_.readers(residual).size() != 1) return;
    Layer& shortcut = *found->second;
    if (!is_free(shortcut) || !has_constant_parameters(shortcut) || !has_constant_parameters(last) ||
        !have_like_sums(shortcut, last, graph_))
      return;
    const auto [known, is_new] =
        chains_.try_emplace({shortcut.operation->workload(), "+", last.operation->workload()});
    if (is_new) known->second = summed_operation(shortcut, last);
    if (known->second) offer({&shortcut, &last}, last, known->second, Layer::Kind::Summed);
  }

  /// A fused chain takes the place of `place`.
  void offer(const std::vector<Layer*>& run, Layer& place) {
    const auto operations = mapped(run, [](const Layer* layer) { return layer->operation; });
    const auto [known, is_new] =
        chains_.try_emplace(mapped(operations, [](const OperationPtr& one) { return one->workload(); }));
    if (is_new) known->second = make_chain(operations);
    if (known->second) offer(run, place, known->second, Layer::Kind::Chain);
  }

  void offer(const std::vector<Layer*>& run, Layer& place, const OperationPtr& operation, Layer::Kind kind) {
    offered_.insert(run.begin(), run.end());
    const Forms& forms = context_.options.forms;
    if (!forms.fuses_all_chains && !forms.chains.contains(operation->workload())) return;

    Layer chain{.operation = operation,
                .first = run.back()->first,
                .last = run.back()->last,
                .output = run.back()->output,
                .kind = kind,
                .scaling = {.output = run.back()->scaling.output}};
    for (Layer* part : run) {
      if (!chain.parts.empty() && part->model_output.empty())
        std::ranges::copy(
            views_between(chain.parts.back().output.value, *part).value_or(std::vector<const Node*>()),
            std::back_inserter(chain.nodes));
      std::ranges::copy(part->nodes, std::back_inserter(chain.nodes));
      chain.parts.push_back(*part);
      part->nodes.clear();
    }
    for (const Node* node : chain.nodes) context_.fusion.absorb(*node);
    place = std::move(chain);
  }

  std::vector<Layer>& layers_;
  const Homes& homes_;
  const LayerContext& context_;
  const Graph& graph_;
  const Connections& connections_;
  std::unordered_map<std::string, Layer*> by_output_;
  std::unordered_set<const Layer*> offered_;
  /// By the workloads of their layers.
  std::map<std::vector<std::string>, OperationPtr> chains_;
};

}  // namespace

OfferedChains fuse_chains(std::vector<Layer>& layers, const Homes& homes, const LayerContext& context) {
  return ChainFinder(layers, homes, context).fuse();
}

}  // namespace kernfit
