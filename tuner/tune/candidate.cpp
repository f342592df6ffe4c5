#include "tuner/tune/candidate.h"

#include "core/hash.h"
#include "core/json.h"
#include "tuner/tune/own_kernel.h"

namespace kernfit {

Candidate make_candidate(const Operation& operation, Config config, const Target& target) {
  Candidate candidate{std::move(config)};
  if (const OwnKernel* own = as_own(operation)) {
    candidate.schedule = to_string(candidate.config) + "\n";
    candidate.emitted = own->emit(candidate.config, target);
  } else {
    const Schedule schedule = operation.schedule(candidate.config);
    candidate.schedule = to_string(schedule);
    candidate.emitted = emit_schedule(operation, schedule, target);
  }
  const auto* emitted = std::get_if<Emitted>(&candidate.emitted);
  candidate.source_hash = emitted != nullptr ? digest({emitted->source, json_text(to_json(emitted->plan))})
                                             : digest({candidate.schedule});
  return candidate;
}

}  // namespace kernfit
