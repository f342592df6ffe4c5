#include "measure/compile/compiler.h"

#include <algorithm>

#include "core/text.h"

namespace kernfit {

Rejection compile_timeout(std::chrono::duration<double> limit) {
  return reject(Verdict::Timeout, fmt::format("{} within {} s", kCompileTimeout, limit.count()),
                "unroll or instantiate less, or raise --compile-timeout");
}

bool blames_the_machine(std::string_view message) {
  constexpr std::array kSigns = {"No space left on device",
                                 "Disk quota exceeded",
                                 "File too large",
                                 "File size limit exceeded",
                                 "when writing output to",
                                 "error while writing",
                                 "Could not open output file",
                                 "Cannot allocate memory",
                                 "memory exhausted",
                                 "Killed signal",
                                 "signal 9",
                                 "signal 15"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return contains(message, sign); });
}

Message compile_request(const CompileJob& job, Seconds limit) {
  Message request = request_of("compile", limit);
  request.head.as_object().insert({{"name", job.name},
                                   {"options", to_json(job.options)},
                                   {"instantiate", job.instantiate},
                                   {"wants_ptx", job.wants_ptx}});
  request.bytes = job.source;
  return request;
}

Outcome<CompilerOutput> compiler_output(Message reply, Seconds limit) {
  throw_if_error(reply);
  if (const std::optional<Loss> loss = loss_of(reply)) {
    return loss->kind == Loss::Kind::TimedOut ? compile_timeout(limit)
                                              : reject(Verdict::CompileError, "the compiler " + loss->what);
  }
  return CompilerOutput{reply.head.at("compiled").as_bool(), std::string(trim(text_at(reply.head, "log"))),
                        std::move(reply.bytes), text_at(reply.head, "ptx")};
}

Outcome<CompilerOutput> Compiler::compile(const CompileJob& job, const std::stop_token& stop) {
  return compiler_output(process_.ask(compile_request(job, limit_), stop), limit_);
}

}  // namespace kernfit
