
#include <cstring>

#include "cli/command.h"
#include "cli/script_command.h"
#include "cli/shared_flags.h"
#include "core/interrupts.h"
#include "core/terminal.h"
#include "core/text.h"
#include "measure/compile/compiler.h"
#include "measure/device/cuda_device.h"
#include "measure/server/worker.h"
#include "tuner/deploy/kernels.h"

namespace kernfit::cli {
namespace {

std::string overview() {
  std::string text =
      "kernfit tunes CUDA kernels, and says why a kernel cannot run.\n\nUsage: kernfit COMMAND ...\n\n";
  for (const Subcommand& command : all_commands())
    text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  return text +
         "\nEvery command takes --help and --json. To try it: kernfit tune builtin:resnet18 --dtype f16 "
         "--target h100\n";
}

ExitCode run_command(Subcommand command, const std::vector<std::string>& words) {
  command.flags.push_back({"json", "", "print the result as JSON"});
  command.flags.push_back({"help,h", "", "print this help"});
  const Arguments arguments(words, command.flags);
  if (!arguments.has("help")) return command.run(arguments);
  print_out("Usage: kernfit {} {} [flags]\n\nTo {}.\n\n{}", command.name, command.usage, command.summary,
            help_text(command.flags));
  return kDone;
}

ExitCode dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_err("{}", overview());
    return kBadInput;
  }
  const std::string& first = words.front();
  if (first == kCompilerWord && words.size() == 2) serve_nvrtc(words[1], FileAccess::Allowed);
  if (first == kWorkerWord && words.size() == 2)
    serve_worker([&] { return open_cuda_device(std::stoi(words[1])); });
  set_interrupt_policy(OnInterrupt::Die);
  if (first == kScriptWord) return run_command(script_command(), {words.begin() + 1, words.end()});
  if (first == "help" && words.size() == 2) return dispatch({words[1], "--help"});
  if (first == "--help" || first == "-h" || first == "help" || first == "--version") {
    print_out("{}", first == "--version" ? "kernfit " KERNFIT_VERSION "\n" : overview());
    return kDone;
  }
  return run_command(find_named(all_commands(), first, "command", &Subcommand::name),
                     {words.begin() + 1, words.end()});
}

ExitCode fail(ExitCode code, const std::exception& error) {
  print_err("kernfit: {}\n", error.what());
  return code;
}

}  // namespace
}  // namespace kernfit::cli

int main(int count, char** arguments) {
  using namespace kernfit;
  try {
    const cli::ExitCode code = cli::dispatch({arguments + 1, arguments + count});
    if (std::fflush(stdout) != 0)
      throw EnvironmentError(std::string("cannot write the result: ") + std::strerror(errno));
    return code;
  } catch (const InputError& error) {
    return cli::fail(cli::kBadInput, error);
  } catch (const NotTuned& error) {
    return cli::fail(cli::kRejected, error);
  } catch (const std::exception& error) {
    return cli::fail(cli::kBrokenEnvironment, error);
  }
}
