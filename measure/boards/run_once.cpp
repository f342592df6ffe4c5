#include "measure/boards/run_once.h"

#include <future>

#include "core/text.h"

namespace kernfit {
namespace {

/// Moving the data is part of the request, and no part of the kernel's own limit.
constexpr Seconds kTransferAllowance{20};

class RunJob final : public BoardJob {
 public:
  explicit RunJob(Message request) : request_(std::move(request)) {}

  std::future<Outcome<std::string>> result() { return result_.get_future(); }

  void run(Board& board, const std::stop_token& stop) override {
    Message reply = ask(board, stop);
    if (reply.has("needs_start")) {
      // The last worker was lost to a fault.
      board.join(stop);
      reply = ask(board, stop);
    }
    if (reply.has("needs_start")) throw BoardLost("the worker ended between two requests");
    result_.set_value(outcome_of(std::move(reply)));
  }
  void fail(std::exception_ptr error) override { result_.set_exception(std::move(error)); }

 private:
  Message ask(Board& board, const std::stop_token& stop) const {
    try {
      return board.client().ask(request_, stop);
    } catch (const EnvironmentError& error) {
      if (!contains(error.what(), "the request 'run' is unknown")) throw;
      throw EnvironmentError("its server is too old to return outputs; update kernfit-server on the board");
    }
  }

  static Outcome<std::string> outcome_of(Message reply) {
    if (const std::optional<Loss> loss = loss_of(reply)) {
      if (loss->kind == Loss::Kind::Killed) throw BoardLost("the worker " + loss->what);
      return loss->kind == Loss::Kind::TimedOut ? reject(Verdict::Timeout, "the GPU " + loss->what)
                                                : reject(Verdict::DeviceFault, "the worker " + loss->what);
    }
    if (auto rejection = rejection_of(reply)) return std::move(*rejection);
    return std::move(reply.bytes);
  }

  Message request_;
  std::promise<Outcome<std::string>> result_;
};

}  // namespace

Outcome<std::string> run_once(BoardPool& boards, const VerifiedBinary& kernel, const Check& inputs,
                              const std::vector<std::string>& fetched, Seconds limit) {
  Message request = request_with("run", limit + kTransferAllowance, kernel.binary());
  request.head.as_object().insert({{"plan", to_json(kernel.plan())}, {"fetch", to_json(fetched)}});
  attach(inputs, request);
  const auto job = std::make_shared<RunJob>(std::move(request));
  std::future<Outcome<std::string>> result = job->result();
  boards.submit(job);
  return result.get();
}

}  // namespace kernfit
