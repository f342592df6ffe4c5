#pragma once

#include "model/lowering/lowering.h"

namespace kernfit::lowering {

/// The reasons why a model cannot be built.
class Blockers {
 public:
  void add(std::string reason) { of_model_.push_back(std::move(reason)); }
  /// Calls `work`, and notes why it fails. False if it does, or if it needs a value that is blocked.
  bool attempt(const std::string& what, const std::function<void()>& work);
  /// Each cause once, with the first node that it concerns.
  [[nodiscard]] std::vector<std::string> reasons() const;

 private:
  struct Cause {
    std::string text;
    std::string first;
    std::int64_t others = 0;
  };

  std::vector<std::string> of_model_;
  std::vector<Cause> causes_;
  std::unordered_map<std::string, std::size_t> positions_;
};

/// Gives the scope the graph's inputs and every value that can be built. It goes on past a node that cannot.
Blockers lower_graph(const Graph& graph, const ModelOptions& options, Scope& scope);

}  // namespace kernfit::lowering
