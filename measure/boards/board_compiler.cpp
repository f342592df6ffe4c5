#include "measure/boards/board_compiler.h"

#include <fmt/format.h>

#include "core/hash.h"
#include "measure/compile/cubin.h"

namespace kernfit {
namespace {

class BoardCompileJob final : public BoardJob {
 public:
  BoardCompileJob(const CompileJob& job, const Toolchain& toolchain, const CompilePool::Options& options)
      : job_(job),
        limit_(options.limit),
        cache_(options.cache),
        identity_(fmt::format("board's {} {} {}", toolchain.name(), fmt::join(job.options, " "),
                              job.instantiate)) {}

  std::future<Outcome<Binary>> result() { return result_.get_future(); }

  void run(Board& board, const std::stop_token& stop) override {
    result_.set_value(build(board.client(), stop));
  }
  void fail(std::exception_ptr error) override { result_.set_exception(std::move(error)); }

 private:
  Outcome<Binary> build(WorkerClient& board, const std::stop_token& stop) const {
    // The driver is the assembler for an NVRTC that gives only PTX.
    const std::string key = digest({identity_, std::to_string(board.report().driver_version), job_.source});
    Message inspect = request_of("inspect", limit_);
    const std::optional<std::string> cached = cache_.find(key);
    if (cached) {
      inspect.bytes = *cached;
    } else {
      Outcome<CompilerOutput> compiled =
          compiler_output(board.ask(compile_request(job_, limit_), stop), limit_);
      if (auto* rejection = std::get_if<Rejection>(&compiled)) return std::move(*rejection);
      auto& output = std::get<CompilerOutput>(compiled);
      if (!output.compiled) return reject(Verdict::CompileError, output.log);
      if (output.cubin.empty()) inspect.head.as_object()["ptx"] = true;
      inspect.bytes = std::move(output.cubin.empty() ? output.ptx : output.cubin);
    }

    const Message loaded = board.ask(inspect, stop);
    if (auto rejection = rejection_of(loaded)) return std::move(*rejection);
    if (const std::optional<Loss> loss = loss_of(loaded)) {
      if (loss->kind == Loss::Kind::Killed) throw BoardLost("the worker " + loss->what);
      return reject(Verdict::CompileError, "while it loaded the kernel, the worker " + loss->what);
    }
    if (!cached) cache_.store(key, loaded.bytes);
    Binary binary{job_.source, loaded.bytes, read_cubin(loaded.bytes).kernels};
    for (KernelResources& kernel : binary.kernels) {
      const Json& counted = loaded.head.at("kernels").at(kernel.name);
      kernel.registers = integer_at(counted, "registers");
      kernel.static_shared = integer_at(counted, "static_shared");
      kernel.stack = integer_at(counted, "stack");
      kernel.constant_memory = integer_at(counted, "constant_memory");
    }
    return binary;
  }

  CompileJob job_;
  Seconds limit_;
  CubinCache cache_;
  std::string identity_;
  std::promise<Outcome<Binary>> result_;
};

}  // namespace

Outcome<Binary> compile_on_board(BoardPool& boards, const CompileJob& job, const Toolchain& toolchain,
                                 const CompilePool::Options& options, const std::stop_token& stop) {
  const auto work = std::make_shared<BoardCompileJob>(job, toolchain, options);
  std::future<Outcome<Binary>> result = work->result();
  boards.submit(work);
  while (result.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    if (stop.stop_requested()) throw ChannelError(ChannelError::Cause::Stopped, "stopped");
  }
  return result.get();
}

}  // namespace kernfit
