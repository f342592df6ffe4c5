#include "measure/rpc/link.h"

#include <algorithm>
#include <array>

namespace kernfit {
namespace {

constexpr Seconds kDefaultLimit{120};
/// A longer time limit would overflow the clock's arithmetic.
constexpr Seconds kLongestLimit{1e9};

}  // namespace

std::string_view to_string(Loss::Kind kind) {
  constexpr std::array kNames = {"crashed", "killed", "timed_out"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Message reply_with(const Loss& loss) {
  return {JsonObject{{"lost", to_string(loss.kind)}, {"what", loss.what}}};
}

Message reply_with(const Rejection& rejection) {
  return {JsonObject{{"findings", to_json(rejection.findings)}}};
}

Message error_reply(std::string_view error) { return {JsonObject{{"error", error}}}; }

std::optional<Loss> loss_of(const Message& reply) {
  if (!reply.has("lost")) return std::nullopt;
  return Loss{enum_named(text_at(reply.head, "lost"), Loss::Kind::TimedOut), text_at(reply.head, "what")};
}

std::optional<Rejection> rejection_of(const Message& reply) {
  if (!reply.has("findings")) return std::nullopt;
  Rejection rejection{findings_from_json(reply.head.at("findings"))};
  if (rejection.findings.empty()) throw EnvironmentError("the worker rejected a request and gave no reason");
  return rejection;
}

void throw_if_error(const Message& reply) {
  if (reply.has("error")) throw EnvironmentError(text_at(reply.head, "error"));
}

Message request_of(std::string_view type, Seconds limit) {
  return {JsonObject{{"type", type}, {"limit_s", limit.count()}}};
}

std::string type_of(const Message& request) {
  const Json* type = request.head.as_object().if_contains("type");
  return type != nullptr && type->is_string() ? std::string(type->as_string()) : "";
}

Seconds limit_of(const Message& request) {
  const Json* limit = request.head.as_object().if_contains("limit_s");
  if (limit == nullptr || !limit->is_number()) return kDefaultLimit;
  return std::clamp(Seconds(limit->to_number<double>()), Seconds(), kLongestLimit);
}

Batch answer_in_turn(const Batch& requests, const std::function<Message(const Message&)>& answer) {
  Batch replies;
  for (const Message& request : requests) {
    const Message& reply = replies.emplace_back(answer(request));
    if (reply.has("error") || reply.has("findings") || reply.has("lost")) break;
  }
  return replies;
}

}  // namespace kernfit
