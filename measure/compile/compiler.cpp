#include "measure/compile/compiler.h"

#include <fmt/format.h>

#include "core/text.h"

namespace kernfit {

Outcome<std::string> Compiler::compile(const CompileJob& job, const std::stop_token& stop) {
  if (!process_) process_ = std::make_unique<ChildProcess>(toolchain_.command);
  const Message request{
      JsonObject{{"type", "compile"}, {"name", job.name}, {"options", to_json(job.options)}}, job.source};
  try {
    Message reply = process_->ask(request, Patience::lasting(limit_, stop));
    if (reply.head.at("compiled").as_bool()) return std::move(reply.bytes);
    return reject(Verdict::CompileError, std::string(trim(text_at(reply.head, "log"))));
  } catch (const ChannelError& error) {
    const std::unique_ptr<ChildProcess> lost = std::move(process_);
    switch (error.cause()) {
      case ChannelError::Cause::Closed:
        return reject(Verdict::CompileError, "the compiler " + describe_exit(lost->wait()));
      case ChannelError::Cause::Malformed: return reject(Verdict::CompileError, error.what());
      case ChannelError::Cause::TimedOut:
        return reject(Verdict::Timeout,
                      fmt::format("the compiler did not finish within {} s", limit_.count()),
                      "unroll less, or raise --compile-timeout");
      case ChannelError::Cause::Stopped: break;
    }
    throw;
  }
}

}  // namespace kernfit
