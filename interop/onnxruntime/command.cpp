#include "interop/onnxruntime/command.h"

#include <dlfcn.h>

#include "core/json.h"
#include "core/text.h"
#include "measure/rpc/child_process.h"

namespace kernfit::ort {
namespace {

namespace fs = std::filesystem;

constexpr int kRejected = 1;
constexpr int kBadInput = 2;

/// The command that was installed with this library, or else the one on the PATH.
Command find_kernfit() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&find_kernfit), &self);
  // It lies in lib/, or in lib/x86_64-linux-gnu/.
  const fs::path root = fs::weakly_canonical(self.dli_fname).parent_path().parent_path();
  Command command;
  // In a wheel, the command must find the NVRTC that pip has put beside it.
  if (root.parent_path().filename().string().ends_with("-packages") && environment("VIRTUAL_ENV").empty())
    command = {"/usr/bin/env", "VIRTUAL_ENV=" + (root / "../../../..").lexically_normal().string()};
  for (const fs::path& prefix : {root, root.parent_path()}) {
    if (!fs::exists(prefix / "bin/kernfit")) continue;
    command.push_back(prefix / "bin/kernfit");
    return command;
  }
  return {"kernfit"};
}

Command command_for(const char* verb, const Part& part, const Options& options, const Command& flags) {
  Command command = find_kernfit();
  command.insert(command.end(), {verb, part.file});
  for (const Command& words : {options.model_flags, shape_flags(part), flags})
    command.insert(command.end(), words.begin(), words.end());
  return command;
}

/// The error that the command ended with, without the name of the part's file.
std::string last_words(const ProgramResult& result, const Part& part) {
  constexpr std::string_view kStart = "\nkernfit: ";
  const std::string output = "\n" + result.output;
  const std::size_t start = output.find(kStart);
  if (start == std::string::npos) return "the kernfit command " + describe_exit(result.status);
  std::string_view words = trim(std::string_view(output).substr(start + kStart.size()));
  if (const std::string place = part.file.string() + ": "; words.starts_with(place))
    words.remove_prefix(place.size());
  return std::string(words);
}

/// The command's advice names its own flags, and a file that will be gone.
std::string with_own_advice(const std::string& refusal) {
  if (!contains(refusal, "--allow-untuned")) return refusal;
  return refusal.substr(0, refusal.find("\nOn that board")) +
         "\nGive the provider a log that has them, a time to tune them in, such as time=\"2m\", or "
         "allow_untuned to use predictions.";
}

}  // namespace

Survey survey(const Part& part, const Options& options) {
  ChildProcess child(command_for("tasks", part, options, {"--json"}), ChildProcess::Wiring::Filter);
  const std::string printed = child.read_output({});
  const ProgramResult result{child.wait(), child.take_errors()};
  if (result.status == kBadInput || result.status == kRejected) return {{last_words(result, part)}};
  if (result.status != 0) throw EnvironmentError(last_words(result, part));
  const Json json = parse_json(printed);
  return {
      mapped(json.at("blockers").as_array(), [](const Json& text) { return std::string(text.as_string()); }),
      std::ssize(json.at("tasks").as_array())};
}

void build(const Part& part, const Options& options, std::optional<double> tuning_seconds,
           const fs::path& bundle, const Logger& logger) {
  const auto run = [&](const char* verb, Command flags, bool allows_untuned) {
    flags.insert(flags.end(), options.build_flags.begin(), options.build_flags.end());
    flags.push_back("--output=" + bundle.string());
    if (allows_untuned) flags.emplace_back("--allow-untuned");
    ProgramResult result = run_program(command_for(verb, part, options, flags), {});
    logger.info(result.output);
    return result;
  };
  ProgramResult result = run("build", {}, options.allow_untuned && !tuning_seconds);
  if (result.status == kRejected && tuning_seconds) {
    logger.warn(fmt::format("kernfit tunes for up to {:.0f} s, since its log lacks layers of this model",
                            *tuning_seconds));
    result = run("tune", {fmt::format("--time={:.3f}s", *tuning_seconds)}, options.allow_untuned);
  }
  if (result.status == kBadInput) throw InputError(last_words(result, part));
  if (result.status != 0) throw EnvironmentError(with_own_advice(last_words(result, part)));
}

}  // namespace kernfit::ort
