// Gives a tuned layer its job.

#include <cstring>

#include "core/arithmetic.h"
#include "core/ranges.h"
#include "kernels/ops/chain/chain.h"
#include "model/lowering/folded_norm.h"
#include "model/lowering/layer_operands.h"
#include "model/lowering/ranged_layers.h"

namespace kernfit::lowering {
namespace {

using Kind = Network::Storage::Kind;

class LayerBinder {
 public:
  LayerBinder(Scope& scope, const Layer& layer, const Graph& graph)
      : scope_(scope),
        layer_(layer.after_norm()),
        graph_(graph),
        job_{.name = scope.network.current_name, .operation = layer.operation},
        keys_(ranged_keys(layer, graph)) {
    job_.nodes = mapped(layer.nodes, [](const Node* node) { return node->describe(); });
    job_.parts = mapped(layer.parts, [](const Layer& part) {
      return part.model_output.empty() ? part.first->describe() : output_job_name(part.model_output);
    });
    if (layer.kind != Layer::Kind::Single && layer.kind != Layer::Kind::Siblings)
      job_.chain = layer.operation->workload();
    if (layer.kind == Layer::Kind::Normalized) norm_.emplace(scope, layer.parts.front(), graph, keys_);
    if (layer_.parts.empty()) operands_.emplace_back(scope, layer_, graph, keys_);
    for (const Layer& part : layer_.parts) operands_.emplace_back(scope, part, graph, keys_);
    const auto regroups = [&](const Node* node) { return graph.tensor(node->outputs[0]).regroups; };
    expect(!keys_.empty() || std::ranges::none_of(layer.nodes, regroups),
           "it cannot take its rows as a range of sizes");
  }

  void bind(const std::optional<Value>& home) && {
    std::map<std::string, Value> outputs;
    for (const Buffer& buffer : job_.operation->operands()) {
      if (buffer.role != BufferRole::Output) {
        const Value given = input(buffer);
        job_.buffers[buffer.name] = Network::place_of(given);
        if (buffer.name == "scores" && scope_.network.has_ranges(given))
          keys_ = {{RangedWorkload::kLeading, scope_.network.ranged_shape(given)[0]}};
        continue;
      }
      outputs[buffer.name] =
          home ? home->reshaped(buffer.shape)
               : scope_.network.add_storage(Kind::Activation, storage_type(buffer.dtype), buffer.shape);
      job_.buffers[buffer.name] = Network::place_of(outputs[buffer.name]);
    }
    take_pitches();
    if (!keys_.empty()) take_ranges(outputs);
    const bool is_nms = layer_.operation->op() == "nms";
    if (is_nms) limit_boxes();
    scope_.operations[layer_.first] = job_.operation;
    scope_.network.jobs.push_back(std::move(job_));
    if (is_nms) {
      scope_.values[layer_.output.value] = selected_rows(outputs["selected"], outputs["counts"]);
    } else {
      give(outputs["output"]);
    }
  }

 private:
  Value input(const Buffer& buffer) {
    if (layer_.kind == Layer::Kind::Summed) {
      if (buffer.name != "input" && buffer.name != "second") return parameter(buffer);
      return operands_[buffer.name == "second" ? 0 : 1].input(
          {"input", buffer.role, buffer.dtype, buffer.shape});
    }
    if (norm_ && buffer.name == "input") return norm_->input(buffer);
    if (norm_ ? buffer.name != "residual" : layer_.kind == Layer::Kind::Siblings && buffer.name != "input")
      return parameter(buffer);
    if (layer_.kind != Layer::Kind::Chain) return operands_.front().input(buffer);
    const auto [part, name] = chain_buffer(*layer_.operation, buffer.name);
    return operands_[part].input({name, buffer.role, buffer.dtype, buffer.shape});
  }

  /// A weight, a bias or scales that are made from those of several layers.
  Value parameter(const Buffer& buffer) {
    if (scope_.is_dry) {
      for (LayerOperands& operands : operands_) {
        if (operands.has(buffer.name)) operands.input(buffer);
      }
      if (norm_) norm_->input({buffer.name, buffer.role, DType::F32, {1}});
      return scope_.network.add_storage(Kind::Constant, storage_type(buffer.dtype), buffer.shape);
    }
    if (buffer.name == "scales") return scope_.network.add_constant(joint_scales().tensor());
    if (layer_.kind == Layer::Kind::Summed) return scope_.network.add_constant(summed(buffer));
    if (!norm_) return scope_.network.add_constant(side_by_side(buffer));
    auto& norm = *norm_;
    // The weight comes first.
    if (buffer.name == "bias") return scope_.network.add_constant(std::move(folded_.bias));
    const Buffer weight{"weight", buffer.role, DType::F32, buffer.shape};
    const Buffer bias{"bias", buffer.role, DType::F32, {layer_.columns()}};
    folded_ = with_norm_folded({side_by_side(weight), side_by_side(bias)}, norm.constant(weight),
                               norm.constant(bias), buffer.dtype);
    return scope_.network.add_constant(std::move(folded_.weight));
  }

  /// Of siblings side by side, or of a Summed layer.
  Scales joint_scales() {
    if (layer_.kind == Layer::Kind::Summed) {
      Scales both = operands_[1].scales();
      // Where only the output has 8 bits, the shortcut need not have a bias.
      if (operands_[0].has("bias"))
        std::ranges::transform(both.bias, operands_[0].scales().bias, both.bias.begin(), std::plus());
      return both;
    }
    Scales all = operands_.front().scales();
    for (LayerOperands& operands : std::span(operands_).subspan(1)) {
      const Scales next = operands.scales();
      all.bias.insert(all.bias.end(), next.bias.begin(), next.bias.end());
      all.scale.insert(all.scale.end(), next.scale.begin(), next.scale.end());
    }
    return all;
  }

  /// The weights or the biases of the siblings, or of the one layer. All have their channels outermost.
  HostTensor side_by_side(const Buffer& buffer) {
    HostTensor all{storage_type(buffer.dtype), buffer.shape};
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const std::int64_t columns = (layer_.parts.empty() ? layer_ : layer_.parts[i]).columns();
      all.bytes += operands_[i].has(buffer.name)
                       ? operands_[i].constant(buffer).bytes
                       : std::string(static_cast<std::size_t>(columns * size_of(all.dtype)), '\0');
    }
    return all;
  }

  /// The biases of both layers added up, or each row of the last one's weights followed by the first one's.
  HostTensor summed(const Buffer& buffer) {
    HostTensor all{storage_type(buffer.dtype), buffer.shape};
    const std::int64_t rows = layer_.columns();
    const auto of = [&](LayerOperands& operands) {
      return operands.has(buffer.name)
                 ? operands.constant(buffer)
                 : HostTensor{all.dtype, all.shape,
                              std::string(static_cast<std::size_t>(buffer.bytes()), '\0')};
    };
    const std::array both = {of(operands_[1]), of(operands_[0])};
    for (std::int64_t row = 0; row < rows; ++row) {
      if (buffer.name == "bias") {
        all.append(both[0].at(row) + both[1].at(row));
        continue;
      }
      for (const HostTensor& weights : both) {
        const std::size_t length = weights.bytes.size() / static_cast<std::size_t>(rows);
        all.bytes.append(weights.bytes, static_cast<std::size_t>(row) * length, length);
      }
    }
    return all;
  }

  void take_pitches() {
    const auto pitch = [&](const char* name) {
      return job_.buffers.contains(name) ? job_.buffers.at(name).pitch : 0;
    };
    const Pitches pitches{pitch("input"), pitch("residual"), pitch("output"), pitch("second")};
    if (pitches == Pitches()) return;
    OperationPtr& sliced = scope_.sliced[job_.operation->workload() + pitches.text()];
    if (!sliced) sliced = job_.operation->with_pitches(pitches);
    if (!sliced) throw std::logic_error(job_.name + " takes no slices");
    job_.operation = sliced;
  }

  void take_ranges(std::map<std::string, Value>& outputs) {
    job_.ranged = RangedWorkload::of(*job_.operation, keys_, graph_.ranges);
    expect(job_.ranged.has_value(), "it takes no such range of sizes");
    if (outputs.contains("counts")) {
      outputs["counts"].extents = extents_from({keys_.begin()->second});
      return;
    }
    const Layer& last = layer_.kind == Layer::Kind::Siblings ? layer_.parts.front() : layer_;
    job_.buffers["output"].elements =
        (product_of(graph_.tensor(last.output.value).sizes()) * layer_.columns()).over(last.columns());
    scope_.network.storages[outputs["output"].storage].is_exact = true;
  }

  /// The output buffer as the largest shape has it. `part` is the layer, or one of the siblings.
  [[nodiscard]] Value unpacked(const Value& stored, const Layer& part) const {
    if (keys_.empty()) return stored;
    const std::optional<RangedShape> sizes =
        buffer_sizes(part.output, graph_.tensor(part.output.value).sizes(), graph_.ranges);
    expect(sizes.has_value(), "its output has ranges of sizes on axes that it takes as one");
    RangedShape merged = merged_axes(sizes.value_or(RangedShape()));
    if (merged.size() == 1) return stored;
    // The channels stay an axis of their own, so that they are read as vectors.
    const std::int64_t inner = merged.back().step();
    merged.back() = ceil_div(merged.back(), inner);
    merged.emplace_back(inner * layer_.columns() / part.columns());
    return scope_.network.unpacked(stored, merged).reshaped(stored.shape());
  }

  void give(const Value& stored) {
    if (layer_.kind != Layer::Kind::Siblings) {
      const Value value = scope_.values[layer_.output.value] =
          operands_.back().as_in_model(unpacked(stored, layer_));
      if (value.extents.empty() && !layer_.is_unscaled_mean())
        scope_.buffers[layer_.output.value] = {layer_.output, stored};
      return;
    }
    if (!keys_.empty() || !graph_.tensor(layer_.parts.front().output.value).is_ranged())
      scope_.buffers[layer_.output.value] = {layer_.output, stored};
    std::int64_t first = 0;
    for (std::size_t i = 0; const Layer& part : layer_.parts) {
      Value slice = unpacked(stored, part);
      slice.view.shape.back() = part.columns();
      slice.view.offset += std::exchange(first, first + part.columns());
      scope_.values[part.output.value] = operands_[i++].as_in_model(slice);
    }
  }

  /// Detectors keep the first few rows, so the scan can stop there. The workload stays the one that logs
  /// hold.
  void limit_boxes() {
    const Plan plan = layer_.operation->program().plan;
    if (plan.scalar("max_boxes") == nullptr) return;
    std::uint32_t most = 0;
    std::memcpy(&most, plan.scalar("max_boxes")->bytes().data(), sizeof most);
    job_.scalars["max_boxes"] =
        static_cast<std::uint32_t>(std::min<std::int64_t>(most, nms_rows_used(layer_.output.value, graph_)));
  }

  Value selected_rows(const Value& selected, const Value& counts) {
    for (std::size_t input = 2; input < layer_.first->inputs.size(); ++input) {
      expect(!layer_.first->has_input(input) || graph_.scalar(layer_.first->inputs[input]),
             "its maximum and thresholds are only known at run time; give them with --input");
    }
    const std::optional<Shape>& shape = graph_.tensor(layer_.output.value).shape;
    if (!shape) throw Mismatch("its boxes do not suit its scores");
    return nms_rows(scope_.network, selected, counts, *shape);
  }

  Scope& scope_;
  const Layer& layer_;
  const Graph& graph_;
  Network::Job job_;
  RangedWorkload::Keys keys_;
  /// Of each part, or of the one layer.
  std::vector<LayerOperands> operands_;
  /// Of a layer norm that is folded in, and the result of that.
  std::optional<LayerOperands> norm_;
  Linear folded_;
};

}  // namespace

void Scope::lower_layer(const Layer& layer, const Graph& graph, const std::optional<Value>& home) {
  LayerBinder(*this, layer, graph).bind(home);
}

}  // namespace kernfit::lowering
