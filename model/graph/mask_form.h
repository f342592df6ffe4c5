#pragma once

#include <set>

#include "model/graph/connections.h"

namespace kernfit {

/// What can be proved of a value that is added to attention's scores, whose last axes are queries and keys.
struct MaskForm {
  /// Whether it masks every key after the query.
  bool is_causal = false;
  /// Besides that: whether it adds anything, and whether that can differ from query to query.
  bool adds = true;
  bool varies_by_query = true;
};

/// Finds the forms of a graph's masks, from the constants and the element-wise nodes that they are made of.
class MaskAnalysis {
 public:
  MaskAnalysis(const Graph& graph, const Connections& connections)
      : graph_(graph), connections_(connections) {}

  /// Takes nodes that are not in the graph yet.
  void add(const std::vector<Node>& nodes);
  MaskForm form_of(const std::string& mask);

 private:
  /// The scores where the key is not after the query, those where it is, and all.
  enum class Region { Past, Future, Whole };
  struct Facts {
    bool varies_by_query = true;
    /// All values that it can have; empty if there are many.
    std::set<double> values;
  };

  Facts facts_of(const std::string& value, Region region, int depth);
  Facts of_node(const Node& node, Region region, int depth);
  Facts of_constant(const std::string& value, Region region);
  [[nodiscard]] const Node* producer(const std::string& value) const;
  /// Whether it is a constant, or follows from a run's sizes alone.
  [[nodiscard]] bool reads_no_data(const std::string& value, int depth) const;
  /// Throws Mismatch and InputError.
  [[nodiscard]] HostTensor evaluate(const std::string& constant) const;

  const Graph& graph_;
  const Connections& connections_;
  std::unordered_map<std::string, Node> added_;
  std::map<std::pair<std::string, Region>, Facts> known_;
  /// The constant that was evaluated last.
  std::pair<std::string, HostTensor> evaluated_;
};

}  // namespace kernfit
