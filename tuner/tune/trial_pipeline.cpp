#include "tuner/tune/trial_pipeline.h"

#include "kernels/verify/verify.h"
#include "kernfit/errors.h"
#include "measure/boards/measurement_batch.h"

namespace kernfit {

struct TrialPipeline::UnderWay {
  Trials trials;
  std::size_t unbuilt = 0;
  /// Those that passed the verifier, and their places in `trials.candidates`.
  std::vector<VerifiedBinary> binaries;
  std::vector<std::size_t> indices;
};

template <class Value>
std::function<void(Value)> TrialPipeline::on_this_thread(std::function<void(Value)> then) {
  return [this, then = std::move(then)](Value value) {
    due_.push([then, held = std::make_shared<Value>(std::move(value))] { then(std::move(*held)); });
  };
}

void TrialPipeline::poll() {
  if (const auto callback = due_.pop_within(std::chrono::milliseconds(50))) (*callback)();
}

void TrialPipeline::build_own(std::function<Outcome<VerifiedBinary>()> build,
                              std::function<void(Outcome<VerifiedBinary>)> then) {
  if (measurement_.board_compilers) {
    throw EnvironmentError(
        "your own kernels are compiled where their files are, and the boards compile in this run; install an "
        "NVRTC here that suits their driver");
  }
  using Built = std::future<Outcome<VerifiedBinary>>;
  measurement_.pool->run(
      [build = std::move(build),
       done = on_this_thread<Built>([then = std::move(then)](Built built) { then(built.get()); })] {
        std::packaged_task<Outcome<VerifiedBinary>()> task(build);
        task();
        done(task.get_future());
      });
}

void TrialPipeline::compile_reference(const Operation& operation,
                                      std::function<void(Outcome<VerifiedBinary>)> done) {
  if (const OwnKernel* own = as_own(operation))
    return build_own([own, setup = measurement_.own_builds] { return own->build_reference(setup); },
                     std::move(done));
  const Reference reference = operation.reference();
  measurement_.pool->submit(reference.source, on_this_thread<CompilePool::Result>(
                                                  [this, plan = reference.plan,
                                                   done = std::move(done)](CompilePool::Result result) {
                                                    done(measurement_.trust(plan, std::move(result)));
                                                  }));
}

void TrialPipeline::build(const Operation& operation, const Emitted& emitted,
                          std::function<void(Outcome<VerifiedBinary>)> then) {
  if (const OwnKernel* own = as_own(operation))
    return build_own([own, emitted, setup = measurement_.own_builds] { return own->build(emitted, setup); },
                     std::move(then));
  const auto verify = [this, plan = emitted.plan, then = std::move(then)](CompilePool::Result result) {
    Outcome<Binary> binary = result.get();
    then(std::holds_alternative<Binary>(binary)
             ? verify_binary(plan, std::get<Binary>(std::move(binary)), measurement_.target)
             : std::get<Rejection>(std::move(binary)));
  };
  measurement_.pool->submit(emitted.source, on_this_thread<CompilePool::Result>(verify));
}

void TrialPipeline::start(Trials trials) {
  const auto work = std::make_shared<UnderWay>(UnderWay{std::move(trials)});
  work->unbuilt = work->trials.candidates.size();
  for (std::size_t i = 0; i < work->trials.candidates.size(); ++i) {
    build(*work->trials.operation, std::get<Emitted>(work->trials.candidates[i].emitted),
          [this, work, i](Outcome<VerifiedBinary> binary) { built(work, i, std::move(binary)); });
  }
}

void TrialPipeline::built(const std::shared_ptr<UnderWay>& work, std::size_t index,
                          Outcome<VerifiedBinary> binary) {
  const Trials& trials = work->trials;
  const Candidate& candidate = trials.candidates[index];
  if (auto* rejection = std::get_if<Rejection>(&binary)) {
    trials.done(candidate, std::move(*rejection), "");
  } else if (measurement_.boards) {
    work->binaries.push_back(std::get<VerifiedBinary>(std::move(binary)));
    work->indices.push_back(index);
  } else {
    const Binary& compiled = std::get<VerifiedBinary>(binary).binary();
    trials.done(candidate,
                Measurement{trials.operation->predict(candidate.config, compiled, measurement_.target)},
                compiled.cubin);
  }
  if (--work->unbuilt == 0 && !work->binaries.empty()) measure_all(work);
}

void TrialPipeline::measure_all(const std::shared_ptr<UnderWay>& work) {
  const auto report = [work](ContestResults ready) {
    std::vector<TrialResult> results = ready.get();
    for (std::size_t i = 0; i < results.size(); ++i) {
      work->trials.done(work->trials.candidates[work->indices[i]], std::move(results[i]),
                        work->binaries[i].binary().cubin);
    }
  };
  const Trials& trials = work->trials;
  measure(*measurement_.boards, {trials.data, work->binaries, trials.timing, trial_limit_, trials.rounds},
          on_this_thread<ContestResults>(report));
}

}  // namespace kernfit
