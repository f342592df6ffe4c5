#include "tuner/tune/trial_pipeline.h"

#include "kernels/verify/verify.h"

namespace kernfit {

TrialPipeline::TrialPipeline(Bench bench, std::chrono::duration<double> trial_limit)
    : trial_limit_(trial_limit), bench_(std::move(bench)), measurer_([this](const std::stop_token& stop) {
        try {
          while (const auto job = to_measure_.pop(stop)) (*job)(stop);
        } catch (...) {
          due_.push([error = std::current_exception()] { std::rethrow_exception(error); });
        }
      }) {}

void TrialPipeline::poll() {
  if (const auto callback = due_.pop_within(std::chrono::milliseconds(50))) (*callback)();
}

void TrialPipeline::compile(std::string source, std::function<void(CompilePool::Result)> then) {
  bench_.pool->submit(std::move(source), [this, then = std::move(then)](CompilePool::Result result) {
    due_.push(
        [then, held = std::make_shared<CompilePool::Result>(std::move(result))] { then(std::move(*held)); });
  });
}

void TrialPipeline::compile_reference(const Operation& operation,
                                      std::function<void(const VerifiedBinary&)> done) {
  const Reference reference = operation.reference();
  compile(reference.source, [this, plan = reference.plan, done = std::move(done)](
                                CompilePool::Result result) { done(bench_.trust(plan, std::move(result))); });
}

void TrialPipeline::start(Trial trial) {
  const auto held = std::make_shared<Trial>(std::move(trial));
  compile(std::get<Emitted>(held->candidate.emitted).source,
          [this, held](CompilePool::Result result) { compiled(held, result.get()); });
}

void TrialPipeline::compiled(const std::shared_ptr<Trial>& trial, Outcome<Binary> binary) {
  const Candidate& candidate = trial->candidate;
  Outcome<VerifiedBinary> checked = std::holds_alternative<Binary>(binary)
                                        ? verify_binary(std::get<Emitted>(candidate.emitted).plan,
                                                        std::get<Binary>(std::move(binary)), bench_.target)
                                        : std::get<Rejection>(std::move(binary));
  if (auto* rejection = std::get_if<Rejection>(&checked)) {
    trial->done(candidate, std::move(*rejection), "");
    return;
  }
  const auto verified = std::make_shared<VerifiedBinary>(std::get<VerifiedBinary>(std::move(checked)));
  if (!bench_.worker) {
    const double time_us = trial->operation->predict(candidate.config, verified->binary(), bench_.target);
    trial->done(candidate, Measurement{time_us}, verified->binary().cubin);
    return;
  }
  to_measure_.push([this, trial, verified](const std::stop_token& stop) {
    const TrialResult result = bench_.worker->run(*trial->data, *verified, trial->timing, trial_limit_, stop);
    due_.push([trial, verified, result] { trial->done(trial->candidate, result, verified->binary().cubin); });
  });
}

}  // namespace kernfit
