#include "tuner/tune/candidate.h"

#include "core/hash.h"
#include "core/json.h"
#include "kernels/emit/emit_cuda.h"
#include "tuner/tune/own_kernel.h"

namespace kernfit {

Outcome<Emitted> emit_schedule(const Operation& operation, const Schedule& schedule, const Target& target) {
  return emit_program(lower(operation, schedule), target);
}

Outcome<Emitted> emit_program(Outcome<Program> program, const Target& target) {
  if (auto* rejection = std::get_if<Rejection>(&program)) return std::move(*rejection);
  Outcome<VerifiedProgram> checked = verify_program(std::get<Program>(std::move(program)), target);
  if (auto* rejection = std::get_if<Rejection>(&checked)) return std::move(*rejection);
  const auto& verified = std::get<VerifiedProgram>(checked);
  return Emitted{verified.program().plan, emit_cuda(verified)};
}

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
