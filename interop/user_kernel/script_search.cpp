#include "interop/user_kernel/script_search.h"

#include <algorithm>

#include "core/errors.h"
#include "core/hash.h"
#include "core/text.h"
#include "interop/user_kernel/script_problem.h"
#include "measure/boards/run_once.h"
#include "search/strategy.h"
#include "tuner/tune/trial_pipeline.h"

namespace kernfit {
namespace {

/// The fastest configs often lie just inside a limit, so what the verifier rejects for free is not held
/// against its neighbours, until this many in a row.
constexpr int kRejectionsIgnored = 12;
/// A script gets every config's time, so each is timed in full, but in short replays.
constexpr double kReplayUs = 1000;

Dim3 sizes_at(const Json& json, std::string_view key) {
  const auto sizes = numbers_from_json<std::int64_t>(json.at(key));
  return {sizes.at(0), sizes.at(1), sizes.at(2)};
}

Message findings_of(const Rejection& rejection) {
  return {JsonObject{{"findings", to_json(rejection.findings)}}};
}

class ScriptSearch {
 public:
  ScriptSearch(int socket, const Message& opening, const MeasurementOptions& options, Seconds trial_limit)
      : socket_(socket),
        kernel_(script_problem(opening)),
        strategy_(make_strategy(parse_strategy(text_at(opening.head, "strategy")),
                                {script_space(kernel_.space(), opening)},
                                opening.head.at("seed").to_number<std::uint64_t>())),
        fetched_(mapped(opening.head.at("fetch").as_array(),
                        [](const Json& name) { return std::string(name.as_string()); })),
        replays_(integer_at(opening.head, "replays")),
        trial_limit_(trial_limit),
        pipeline_(open_measurement(options)) {}

  void run() {
    const MeasurementContext& measurement = pipeline_.measurement();
    ask("begin", {JsonObject{{"mode", to_string(measurement.mode)},
                             {"target", measurement.target.name},
                             {"device", measurement.device},
                             {"toolchain", measurement.toolchain.name()},
                             {"reason", measurement.reason},
                             {"headers", digest({kernel_.kernel().source.with_headers})}}});
    if (measurement.boards && replays_ > 0) load_data();
    const std::int64_t boards = measurement.boards ? std::ssize(measurement.boards->names()) : 0;
    while (true) {
      const bool has_started = under_way_ < measurement.compilers + 2 * boards && start_next();
      if (!has_started && under_way_ == 0) break;
      has_started ? pipeline_.poll({}) : pipeline_.poll();
    }
    send_message(socket_, {JsonObject{{"type", "end"}}}, {});
  }

 private:
  Json ask(std::string_view type, Message message) const {
    message.head.as_object()["type"] = type;
    send_message(socket_, message, {});
    return receive_message(socket_, {}).head;
  }

  void load_data() {
    pipeline_.build(kernel_.reference_recipe(), true, [this](Outcome<VerifiedBinary> built) {
      if (const auto* rejection = std::get_if<Rejection>(&built))
        throw input_error("an empty kernel is rejected: {}", rejection->findings.front().message);
      data_ = std::make_shared<TaskData>(
          task_data(kernel_, std::get<VerifiedBinary>(built), CheckKind::Random, 0));
    });
    while (!data_) pipeline_.poll();
  }

  /// False if there is nothing to start, for now.
  bool start_next() {
    const std::optional<Config> config = is_stopped_ ? std::nullopt : strategy_->propose();
    if (!config) return false;
    const Json answer = ask("config", {JsonObject{{"config", to_json(*config)}}});
    is_stopped_ = answer.as_object().contains("stop");
    if (is_stopped_) return false;
    if (answer.as_object().contains("cost")) {
      report(*config, answer);
      return true;
    }
    Outcome<Emitted> emitted = emit(*config, answer);
    if (const auto* rejection = std::get_if<Rejection>(&emitted)) {
      Message result = findings_of(*rejection);
      result.head.as_object().insert({{"config", to_json(*config)}, {"before_compiling", true}});
      const Json cost = ask("result", std::move(result));
      ++rejected_in_a_row_ > kRejectionsIgnored ? report(*config, cost) : strategy_->skip(*config);
      return true;
    }
    rejected_in_a_row_ = 0;
    ++under_way_;
    pipeline_.build(kernel_.recipe(std::get<Emitted>(std::move(emitted))), false,
                    std::bind_front(&ScriptSearch::try_out, this, *config));
    return true;
  }

  [[nodiscard]] Outcome<Emitted> emit(const Config& config, const Json& answer) const {
    const Config defines = config_from_json(answer.at("defines"));
    for (const auto& [name, value] : defines) {
      if (!t1::is_macro_text(name + t1::macro_text(value)))
        throw input_error("the value of '{}' would run on past its #define", printable(name));
    }
    t1::KernelSource source = kernel_.kernel().source;
    source.text = text_at(answer, "source");
    return kernel_.emit_launch({.kernel = source.kernel_under(config),
                                .grid = sizes_at(answer, "grid"),
                                .block = sizes_at(answer, "block"),
                                .dynamic_shared = integer_at(answer, "shared")},
                               source.under(defines), pipeline_.measurement().target);
  }

  void try_out(const Config& config, Outcome<VerifiedBinary> built) {
    if (const auto* rejection = std::get_if<Rejection>(&built))
      return finish(config, findings_of(*rejection));
    const auto& binary = std::get<VerifiedBinary>(built);
    const MeasurementContext& measurement = pipeline_.measurement();
    if (!measurement.boards) {
      const double time_us =
          kernel_.predict_launch(binary.plan().launches.at(0), binary.binary(), measurement.target);
      return finish(config, {JsonObject{{"time_us", time_us}}});
    }
    if (replays_ == 0) return finish(config, with_outputs({}, binary));
    const Timing timing{.replays = replays_, .replay_us = kReplayUs, .most_replays = 3 * replays_};
    pipeline_.measure({data_, {binary}, timing, trial_limit_},
                      [this, config, binary](const std::vector<TrialResult>& results) {
                        finish(config, message_of(results.at(0), binary));
                      });
  }

  [[nodiscard]] Message message_of(const TrialResult& result, const VerifiedBinary& binary) const {
    if (const auto* failure = std::get_if<TaskFailure>(&result))
      throw environment_error("the arguments cannot be loaded: {}", failure->cause.findings.front().message);
    if (const auto* rejection = std::get_if<Rejection>(&result)) return findings_of(*rejection);
    const auto& measured = std::get<Measurement>(result);
    JsonObject times{{"time_us", measured.time_us}, {"spread_us", measured.spread_us}};
    return fetched_.empty() ? Message{std::move(times)} : with_outputs(std::move(times), binary);
  }

  [[nodiscard]] Message with_outputs(JsonObject head, const VerifiedBinary& binary) const {
    Outcome<std::string> outputs = run_once(*pipeline_.measurement().boards, binary,
                                            kernel_.kernel().arguments.check, fetched_, trial_limit_);
    if (const auto* rejection = std::get_if<Rejection>(&outputs)) return findings_of(*rejection);
    return {std::move(head), std::get<std::string>(std::move(outputs))};
  }

  void finish(const Config& config, Message result) {
    --under_way_;
    result.head.as_object()["config"] = to_json(config);
    report(config, ask("result", std::move(result)));
  }

  void report(const Config& config, const Json& answer) {
    strategy_->report(config,
                      answer.at("cost").is_null() ? std::nullopt : std::optional(number_at(answer, "cost")));
  }

  int socket_;
  T1Kernel kernel_;
  std::unique_ptr<Strategy> strategy_;
  /// The buffers whose contents the script gets after each config's run.
  std::vector<std::string> fetched_;
  /// 0 to run each config once, without timing it.
  std::int64_t replays_;
  Seconds trial_limit_;
  std::shared_ptr<const TaskData> data_;
  /// Its threads use the kernel, so it is destroyed first.
  TrialPipeline pipeline_;
  std::int64_t under_way_ = 0;
  int rejected_in_a_row_ = 0;
  bool is_stopped_ = false;
};

}  // namespace

void search_for_script(int socket, const MeasurementOptions& options, Seconds trial_limit) {
  ScriptSearch(socket, receive_message(socket, {}), options, trial_limit).run();
}

}  // namespace kernfit
