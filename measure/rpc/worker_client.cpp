#include "measure/rpc/worker_client.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/errors.h"
#include "core/hash.h"
#include "measure/rpc/supervisor.h"

namespace kernfit {
namespace {

constexpr std::string_view kProving = "running a known-good kernel";
constexpr std::chrono::seconds kSetUpLimit{120};
/// The reference is naive, so it may take this many times a candidate's limit.
constexpr int kReferenceLimitFactor = 30;
constexpr std::size_t kSpotChecks = 48;
/// Past the deadline, this still lets another tuner finish a trial.
constexpr Seconds kLeastWait{2};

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
    throw environment_error(
        "the GPU's reference gives {} where the CPU gives {} (element {} of {}), so nothing can be checked; "
        "the GPU, its driver or the compiler is faulty",
        value, expected, indices[i], task.id);
  }
}

/// The rejection, if any, in the reply to a `start`, `task` or `trial`.
std::optional<Rejection> failure_of(const Message& reply, BoardLost::When when = BoardLost::When::Between) {
  const std::optional<Loss> loss = loss_of(reply);
  if (!loss) return rejection_of(reply);
  if (loss->kind == Loss::Kind::Killed) throw BoardLost("the worker " + loss->what, when);
  return loss->kind == Loss::Kind::TimedOut ? reject(Verdict::Timeout, "the GPU " + loss->what)
                                            : reject(Verdict::DeviceFault, "the worker " + loss->what);
}

void require_success(const Message& reply, std::string_view activity) {
  const std::optional<Rejection> rejection = failure_of(reply);
  if (!rejection) return;
  const Finding& cause = rejection->findings.front();
  throw environment_error("{} failed: {}{}{}", activity, cause.message, cause.fix.empty() ? "" : "; ",
                          cause.fix);
}

}  // namespace

Route local_route(Command command) {
  return {"local", [command = std::move(command)](const std::stop_token& /*stop*/) {
            return std::make_unique<Supervisor>(command);
          }};
}

void WorkerClient::connect(const std::stop_token& stop) {
  disconnect();
  std::unique_ptr<Link> link = route_.open(stop);
  Message hello = request_of("hello", kSetUpLimit);
  hello.head.as_object()["protocol"] = kProtocolVersion;
  if (route_.gpu) hello.head.as_object()["gpu"] = *route_.gpu;
  limit_wait(hello);
  const Message reply = link->exchange({hello}, stop).at(0);
  throw_if_error(reply);
  require_success(reply, "opening the GPU");
  require_same_protocol(reply);
  report_ = device_report_from_json(reply.head.at("device"));
  if (reply.has("server")) server_ = server_report_from_json(reply.head.at("server"));
  features_ = features_of(reply);
  task_prefix_ = unique_token() + " ";
  link_ = std::move(link);
}

void WorkerClient::limit_wait(Message& request) const {
  if (!route_.deadline) return;
  request.head.as_object()["wait_s"] =
      std::max<Seconds>(*route_.deadline - Patience::Clock::now(), kLeastWait).count();
}

Batch WorkerClient::exchange(Batch requests, const std::stop_token& stop) {
  limit_wait(requests.front());
  if (!link_) throw BoardLost("there is no connection");
  Batch replies = link_->exchange(requests, stop);
  throw_if_error(replies.back());
  return replies;
}

Message WorkerClient::ask(const Message& request, const std::stop_token& stop) {
  return std::move(exchange({request}, stop).back());
}

Message WorkerClient::start_request() const { return request_with("start", kSetUpLimit, harness_); }

double WorkerClient::start(Binary harness, const std::stop_token& stop) {
  harness_ = std::move(harness);
  const Message reply = ask(start_request(), stop);
  require_success(reply, kProving);
  return number_at(reply.head, "control_us");
}

TrialResult WorkerClient::run(const TaskData& task, const VerifiedBinary& candidate, const Timing& timing,
                              Seconds limit, const std::stop_token& stop) {
  if (auto lack = lack_of_features(candidate.plan(), features_)) return std::move(*lack);
  const std::string id = task_prefix_ + task.id;
  Batch batch = {request_with("trial", limit, candidate.binary())};
  batch[0].head.as_object().insert(
      {{"task", id}, {"plan", to_json(candidate.plan())}, {"timing", to_json(timing)}});
  Batch replies = exchange(batch, stop);

  if (replies.back().has("needs_task")) {
    // All three go in one batch, so that no other client's kernel can crash the worker in between.
    const std::vector<std::int64_t> indices = spot_indices(output_of(task.reference.plan()).elements());
    Message load = request_with("task", limit * kReferenceLimitFactor, task.reference.binary());
    load.head.as_object().insert(
        {{"task", id}, {"plan", to_json(task.reference.plan())}, {"samples", to_json(indices)}});
    attach(task.check, load);
    batch.insert(batch.begin(), std::move(load));
    batch.insert(batch.begin(), start_request());
    replies = exchange(batch, stop);
    require_success(replies.at(0), kProving);
    if (auto failure = failure_of(replies.at(1))) return TaskFailure{std::move(*failure)};
    if (task.expected) spot_check(task, indices, replies[1].head.at("samples").as_array());
  }

  const Message& reply = replies.at(batch.size() - 1);
  if (reply.has("needs_task")) throw BoardLost("the worker ended between two requests");
  if (auto rejection = failure_of(reply, BoardLost::When::WorkerInTrial)) return std::move(*rejection);
  Measurement measurement = measurement_from_json(reply.head);
  measurement.board = route_.name;
  return measurement;
}

}  // namespace kernfit
