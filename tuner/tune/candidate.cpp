#include "tuner/tune/candidate.h"

#include <algorithm>

#include "core/hash.h"
#include "core/json.h"

namespace kernfit {

Candidate make_candidate(const Tunable& tunable, Config config, const Target& target) {
  Outcome<Emitted> outcome = tunable.emit(config, target);
  const auto* emitted = std::get_if<Emitted>(&outcome);
  std::string hash = emitted != nullptr ? digest({emitted->source, json_text(to_json(emitted->plan))})
                                        : digest({tunable.schedule_text(config)});
  return {std::move(config), std::move(hash), std::move(outcome)};
}

std::optional<Candidate> regenerate(const Record& record, const Tunable& tunable,
                                    std::span<const Space> spaces, const Target& target) {
  const auto has_config = [&](const Space& space) { return space.values_of(record.config).has_value(); };
  if (std::ranges::none_of(spaces, has_config)) return std::nullopt;
  Candidate candidate = make_candidate(tunable, record.config, target);
  return candidate.source_hash == record.source_hash ? std::optional(std::move(candidate)) : std::nullopt;
}

}  // namespace kernfit
