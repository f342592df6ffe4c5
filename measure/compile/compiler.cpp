#include "measure/compile/compiler.h"

#include <fmt/format.h>

#include "core/text.h"

namespace kernfit {

Rejection compile_timeout(std::chrono::duration<double> limit) {
  return reject(Verdict::Timeout, fmt::format("the compiler did not finish within {} s", limit.count()),
                "unroll or instantiate less, or raise --compile-timeout");
}

Outcome<CompilerOutput> Compiler::compile(const CompileJob& job, const std::stop_token& stop) {
  if (!process_) process_ = std::make_unique<ChildProcess>(toolchain_.command);
  const Message request{JsonObject{{"type", "compile"},
                                   {"name", job.name},
                                   {"options", to_json(job.options)},
                                   {"instantiate", job.instantiate},
                                   {"wants_ptx", job.wants_ptx}},
                        job.source};
  try {
    Message reply = process_->ask(request, Patience::lasting(limit_, stop));
    return CompilerOutput{reply.head.at("compiled").as_bool(), std::string(trim(text_at(reply.head, "log"))),
                          std::move(reply.bytes), text_at(reply.head, "ptx")};
  } catch (const ChannelError& error) {
    const std::unique_ptr<ChildProcess> lost = std::move(process_);
    switch (error.cause()) {
      case ChannelError::Cause::Closed:
        return reject(Verdict::CompileError, "the compiler " + describe_exit(lost->wait()));
      case ChannelError::Cause::Malformed: return reject(Verdict::CompileError, error.what());
      case ChannelError::Cause::TimedOut: return compile_timeout(limit_);
      case ChannelError::Cause::Stopped: break;
    }
    throw;
  }
}

}  // namespace kernfit
