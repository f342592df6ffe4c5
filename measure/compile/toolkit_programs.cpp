#include <boost/algorithm/string/replace.hpp>
#include <map>

#include "core/files.h"
#include "core/text.h"
#include "measure/compile/compiler.h"

namespace kernfit {
namespace {

constexpr const char* kSourceName = "kernfit-source.cu";

/// Runs the tool in `folder`, where it is to write the file "output", whose bytes go into `product`.
Outcome<CompilerOutput> run_tool(const Toolchain& tool, const std::vector<std::string>& arguments,
                                 const TemporaryFolder& folder, std::string CompilerOutput::* product,
                                 std::chrono::duration<double> limit) {
  // We parse its messages, so they must be in English. A killed tool leaves its scratch files in `folder`.
  Command command = {"env", "-C", folder.path(), "LC_ALL=C", "TMPDIR=.", tool.path, "-o", "output"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  try {
    const ProgramResult result = run_program(command, Patience::lasting(limit));
    CompilerOutput output{result.status == 0, std::string(trim(result.output))};
    if (output.compiled) output.*product = read_file(folder.path() / "output", kMaxPayloadBytes);
    if (!output.compiled && output.log.empty()) output.log = tool.tool + " " + describe_exit(result.status);
    return output;
  } catch (const ChannelError&) {
    return compile_timeout(limit);
  }
}

/// `#define NAME VALUE` for `-DNAME=VALUE`.
std::string definition_of(std::string_view option) {
  const std::size_t equals = option.find('=');
  return fmt::format("#define {} {}\n", option.substr(2, equals - 2),
                     equals == std::string_view::npos ? "1" : option.substr(equals + 1));
}

}  // namespace

Outcome<CompilerOutput> run_nvcc(const Toolchain& nvcc, const CompileJob& job,
                                 std::chrono::duration<double> limit) {
  // nvcc hands its arguments to a shell, so none of the user's text goes there: definitions go into the
  // source, and folders are reached through links.
  const TemporaryFolder folder;
  std::vector<std::string> arguments = {"-ptx", kSourceName};
  std::map<std::string, std::string> links;
  std::string source;
  for (const std::string& option : job.options) {
    if (option.starts_with("-I")) {
      const std::string link = fmt::format("kernfit-include-{}/", links.size());
      std::filesystem::create_directory_symlink(std::filesystem::absolute(option.substr(2)),
                                                folder.path() / link.substr(0, link.size() - 1));
      links[link] = option.substr(2) + "/";
      arguments.push_back("-I" + link);
    } else if (option.starts_with("-D") && !option.starts_with("-D__CUDA_ARCH__=")) {
      source += definition_of(option);
    } else {
      arguments.push_back(option);
    }
  }
  source += "#line 1\n" + job.source;
  if (!job.instantiate.empty()) source += fmt::format("\nauto kernfit_instance = &{};\n", job.instantiate);
  write_file(folder.path() / kSourceName, source);

  Outcome<CompilerOutput> outcome = run_tool(nvcc, arguments, folder, &CompilerOutput::ptx, limit);
  if (auto* output = std::get_if<CompilerOutput>(&outcome)) {
    links[kSourceName] = job.name;
    const std::string inside = std::filesystem::canonical(folder.path()).string() + "/";
    for (std::string* text : {&output->log, &output->ptx}) {
      boost::algorithm::replace_all(*text, inside, "");
      for (const auto& [link, real] : links) boost::algorithm::replace_all(*text, link, real);
    }
  }
  return outcome;
}

Outcome<CompilerOutput> run_ptxas(const Toolchain& ptxas, const std::string& ptx,
                                  std::vector<std::string> options, std::chrono::duration<double> limit) {
  const TemporaryFolder folder;
  write_file(folder.path() / "input.ptx", ptx);
  options.emplace_back("input.ptx");
  Outcome<CompilerOutput> outcome = run_tool(ptxas, options, folder, &CompilerOutput::cubin, limit);
  if (auto* output = std::get_if<CompilerOutput>(&outcome)) output->ptx = ptx;
  return outcome;
}

}  // namespace kernfit
