#include "measure/rpc/worker_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "kernfit/errors.h"

namespace kernfit {
namespace {

using Cause = ChannelError::Cause;

constexpr std::chrono::seconds kSetUpLimit{120};
/// The reference is naive, so it may take this many times a candidate's limit.
constexpr int kReferenceLimitFactor = 30;
constexpr std::size_t kSpotChecks = 48;

const Buffer& output_of(const Plan& plan) {
  return *std::ranges::find(plan.buffers, BufferRole::Output, &Buffer::role);
}

std::vector<std::int64_t> spot_indices(std::int64_t elements) {
  std::mt19937_64 random(static_cast<std::uint64_t>(elements));
  std::vector<std::int64_t> indices = {0, elements - 1};
  while (indices.size() < kSpotChecks) {
    indices.push_back(static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(elements)));
  }
  return indices;
}

void spot_check(const TaskData& task, const std::vector<std::int64_t>& indices, const JsonArray& values) {
  // The CPU's value is not rounded to the output's type, as the reference's is.
  const DType dtype = output_of(task.reference.plan()).dtype;
  Tolerance tolerance = task.check.tolerance;
  tolerance.absolute += 1e-6F;
  tolerance.relative += size_of(dtype) == 4 ? 1e-6F : std::ldexp(1.0F, dtype == DType::F16 ? -11 : -8);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const double value = values.at(i).is_number() ? values.at(i).to_number<double>() : NAN;
    const double expected = task.expected(indices[i]);
    if (tolerance.accepts(value, expected)) continue;
    throw EnvironmentError(fmt::format(
        "the GPU's reference gives {} where the CPU gives {} (element {} of {}), so nothing can be checked; "
        "the GPU, its driver or the compiler is faulty",
        value, expected, indices[i], task.id));
  }
}

}  // namespace

WorkerClient::WorkerClient(Command command) : command_(std::move(command)) { connect(); }

void WorkerClient::connect() {
  worker_ = std::make_unique<ChildProcess>(command_);
  const Message hello{JsonObject{{"type", "hello"}, {"protocol", kProtocolVersion}}};
  report_ = device_report_from_json(ask_during_set_up(hello, "opening the GPU").head.at("device"));
  if (harness_) ask_during_set_up(request_with("start", *harness_), "running a known-good kernel");
}

void WorkerClient::start(Binary harness) {
  harness_ = std::move(harness);
  ask_during_set_up(request_with("start", *harness_), "running a known-good kernel");
}

Message WorkerClient::ask_during_set_up(const Message& request, std::string_view activity) {
  Outcome<Message> reply = ask(request, kSetUpLimit, {});
  if (const auto* rejection = std::get_if<Rejection>(&reply)) {
    const Finding& cause = rejection->findings.front();
    throw EnvironmentError(
        fmt::format("{} failed: {}{}{}", activity, cause.message, cause.fix.empty() ? "" : "; ", cause.fix));
  }
  return std::get<Message>(std::move(reply));
}

Outcome<Message> WorkerClient::ask(const Message& request, std::chrono::duration<double> limit,
                                   const std::stop_token& stop) {
  try {
    Message reply = worker_->ask(request, Patience::lasting(limit, stop));
    const Json* findings = reply.head.as_object().if_contains("findings");
    if (findings == nullptr) return reply;
    Rejection rejection{findings_from_json(*findings)};
    if (rejection.verdict() == Verdict::DeviceFault) worker_.reset();
    return rejection;
  } catch (const ChannelError& error) {
    const std::unique_ptr<ChildProcess> lost = std::move(worker_);
    switch (error.cause()) {
      case Cause::Closed: return reject(Verdict::DeviceFault, "the worker " + describe_exit(lost->wait()));
      case Cause::Malformed:
        return reject(Verdict::DeviceFault, fmt::format("the worker broke down: {}", error.what()));
      case Cause::TimedOut:
        return reject(Verdict::Timeout, fmt::format("the GPU gave no answer within {} s", limit.count()));
      case Cause::Stopped: break;
    }
    throw;
  }
}

std::optional<Rejection> WorkerClient::load(const TaskData& task, std::chrono::duration<double> limit,
                                            const std::stop_token& stop) {
  const std::vector<std::int64_t> indices = spot_indices(output_of(task.reference.plan()).elements());
  Message request = request_with("task", task.reference.binary());
  request.head.as_object().insert(
      {{"task", task.id}, {"plan", to_json(task.reference.plan())}, {"samples", to_json(indices)}});
  attach(task.check, request);
  Outcome<Message> reply = ask(request, limit * kReferenceLimitFactor, stop);
  if (auto* rejection = std::get_if<Rejection>(&reply)) return std::move(*rejection);
  if (task.expected) spot_check(task, indices, std::get<Message>(reply).head.at("samples").as_array());
  return std::nullopt;
}

TrialResult WorkerClient::run(const TaskData& task, const VerifiedBinary& candidate, const Timing& timing,
                              std::chrono::duration<double> limit, const std::stop_token& stop) {
  if (!worker_) connect();
  Message request = request_with("trial", candidate.binary());
  request.head.as_object().insert(
      {{"task", task.id}, {"plan", to_json(candidate.plan())}, {"timing", to_json(timing)}});
  Outcome<Message> reply = ask(request, limit, stop);
  if (const auto* message = std::get_if<Message>(&reply);
      message != nullptr && message->head.as_object().contains("needs_task")) {
    if (auto failure = load(task, limit, stop)) return TaskFailure{std::move(*failure)};
    reply = ask(request, limit, stop);
  }
  if (auto* rejection = std::get_if<Rejection>(&reply)) return std::move(*rejection);
  return measurement_from_json(std::get<Message>(reply).head);
}

}  // namespace kernfit
