#include "tuner/tune/trial_pipeline.h"

#include "kernfit/errors.h"

namespace kernfit {

struct TrialPipeline::UnderWay {
  Trials trials;
  std::size_t unbuilt = 0;
  /// For each binary of the batch, its place in `trials.candidates`.
  std::vector<std::size_t> indices;
};

template <class Value>
std::function<void(Value)> TrialPipeline::on_this_thread(std::function<void(Value)> then) {
  return [this, then = std::move(then)](Value value) {
    due_.push([then, held = std::make_shared<Value>(std::move(value))] { then(std::move(*held)); });
  };
}

void TrialPipeline::poll(std::chrono::milliseconds wait) {
  while (const auto callback = due_.pop_within(std::exchange(wait, {}))) (*callback)();
}

void TrialPipeline::build(BuildRecipe recipe, bool is_known_good, OnBuilt then) {
  if (auto* emitted = std::get_if<Emitted>(&recipe)) {
    const auto verify = [this, is_known_good, then, plan = emitted->plan](CompilePool::Result compiled) {
      then(is_known_good ? measurement_.trust(plan, std::move(compiled))
                         : measurement_.verify(plan, std::move(compiled)));
    };
    measurement_.pool->submit(std::move(emitted->source), on_this_thread<CompilePool::Result>(verify));
    return;
  }
  if (measurement_.board_compilers) {
    throw EnvironmentError(
        "user kernels are compiled where their files are, but the boards compile in this run; install an "
        "NVRTC here that suits their driver");
  }
  using Compiled = std::future<Outcome<VerifiedBinary>>;
  measurement_.pool->run(
      [local = std::get<LocalBuild>(std::move(recipe)), compiler = measurement_.local_compiler,
       done = on_this_thread<Compiled>([then = std::move(then)](Compiled result) { then(result.get()); })] {
        std::packaged_task<Outcome<VerifiedBinary>(const LocalCompiler&)> task(local);
        task(compiler);
        done(task.get_future());
      });
}

void TrialPipeline::measure(MeasurementBatch batch, std::function<void(std::vector<TrialResult>)> then) {
  kernfit::measure(
      *measurement_.boards, std::move(batch),
      on_this_thread<BatchResults>([then = std::move(then)](BatchResults ready) { then(ready.get()); }));
}

void TrialPipeline::start(Trials trials) {
  const auto work = std::make_shared<UnderWay>(UnderWay{std::move(trials)});
  work->unbuilt = work->trials.candidates.size();
  for (std::size_t i = 0; i < work->trials.candidates.size(); ++i) {
    build(work->trials.tunable->recipe(std::get<Emitted>(work->trials.candidates[i].emitted)), false,
          [this, work, i](Outcome<VerifiedBinary> binary) { built(work, i, std::move(binary)); });
  }
}

void TrialPipeline::built(const std::shared_ptr<UnderWay>& work, std::size_t index,
                          Outcome<VerifiedBinary> binary) {
  Trials& trials = work->trials;
  const Candidate& candidate = trials.candidates[index];
  if (auto* rejection = std::get_if<Rejection>(&binary)) {
    trials.done(candidate, std::move(*rejection), nullptr);
  } else if (measurement_.boards) {
    trials.batch.candidates.push_back(std::get<VerifiedBinary>(std::move(binary)));
    work->indices.push_back(index);
  } else {
    const auto& verified = std::get<VerifiedBinary>(binary);
    trials.done(
        candidate,
        Measurement{trials.tunable->predict(candidate.config, verified.binary(), measurement_.target)},
        &verified);
  }
  if (--work->unbuilt == 0 && !work->indices.empty()) measure_all(work);
}

void TrialPipeline::measure_all(const std::shared_ptr<UnderWay>& work) {
  measure(work->trials.batch, [work](std::vector<TrialResult> results) {
    const Trials& trials = work->trials;
    for (std::size_t i = 0; i < results.size(); ++i)
      trials.done(trials.candidates[work->indices[i]], std::move(results[i]), &trials.batch.candidates[i]);
  });
}

}  // namespace kernfit
