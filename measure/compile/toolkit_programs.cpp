#include "core/files.h"
#include "core/text.h"
#include "measure/compile/plain_paths.h"

namespace kernfit {
namespace {

/// nvcc takes several MiB. It removes its files when it fails, and may not say that it ran out of room.
constexpr std::uintmax_t kLeastRoom = std::uintmax_t{4} << 20;

/// Runs the tool in `folder`, where it is to write the file "output", whose bytes go into `product`.
Outcome<CompilerOutput> run_tool(const Toolchain& tool, const std::vector<std::string>& arguments,
                                 const std::filesystem::path& folder, std::string CompilerOutput::* product,
                                 std::chrono::duration<double> limit) {
  // We parse its messages, so they must be in English. A killed tool leaves its scratch files in `folder`.
  Command command = {"env", "-C", folder, "LC_ALL=C", "TMPDIR=.", tool.path, "-o", "output"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  try {
    const ProgramResult result = run_program(command, Patience::lasting(limit));
    CompilerOutput output{result.status == 0, std::string(trim(result.output))};
    if (output.compiled) output.*product = read_file(folder / "output", kMaxPayloadBytes);
    if (!output.compiled && output.log.empty()) output.log = tool.tool + " " + describe_exit(result.status);
    if (!output.compiled &&
        (blames_the_machine(output.log) || std::filesystem::space(folder).available < kLeastRoom))
      throw environment_error(
          "{} failed for a lack of memory, or of room in {}: {}; free some, or set TMPDIR", tool.tool,
          folder.parent_path().string(), printable(output.log));
    return output;
  } catch (const ChannelError&) {
    return compile_timeout(limit);
  }
}

/// `#define NAME VALUE` for `-DNAME=VALUE`. The blank line ends a value whose last letter is a backslash.
std::string definition_of(std::string_view option) {
  const std::size_t equals = option.find('=');
  return fmt::format("#define {} {}\n\n", option.substr(2, equals - 2),
                     equals == std::string_view::npos ? "1" : option.substr(equals + 1));
}

}  // namespace

Outcome<CompilerOutput> run_nvcc(const Toolchain& nvcc, const CompileJob& job,
                                 std::chrono::duration<double> limit, NvccProduct product) {
  // nvcc hands its arguments to a shell, so none of the user's text goes there: macros go into a file, and
  // folders are reached through links.
  PlainPaths paths(job.name);
  std::vector<std::string> arguments = {product == NvccProduct::Ptx ? "-ptx" : "-E", PlainPaths::kSource,
                                        "-Xcompiler=-imacros,kernfit-macros.h"};
  std::string macros;
  std::string source;
  for (const std::string& option : job.options) {
    const auto after = [&](std::string_view flag) { return option.substr(flag.size()); };
    if (option.starts_with("-I")) {
      arguments.push_back("-I" + paths.link_to(after("-I")));
    } else if (option.starts_with("-isystem")) {
      arguments.push_back("-isystem=" + paths.link_to(after("-isystem")));
    } else if (option.starts_with("-include")) {
      const std::filesystem::path header = after("-include");
      const std::filesystem::path linked =
          header.is_absolute() ? paths.link_to(header.parent_path()) / header.filename() : header;
      source += fmt::format("#include \"{}\"\n", linked.string());
    } else if (option.starts_with("-D")) {
      macros += definition_of(option);
    } else if (option.starts_with("-U")) {
      macros += fmt::format("#undef {}\n", after("-U"));
    } else {
      arguments.push_back(option);
    }
  }
  write_file(paths.folder() / "kernfit-macros.h", macros);
  source += "#line 1\n" + job.source;
  if (!job.instantiate.empty()) source += fmt::format("\nauto kernfit_instance = &{};\n", job.instantiate);
  write_file(paths.folder() / PlainPaths::kSource, source);

  Outcome<CompilerOutput> outcome = run_tool(nvcc, arguments, paths.folder(), &CompilerOutput::ptx, limit);
  paths.restore(outcome);
  return outcome;
}

Outcome<CompilerOutput> run_ptxas(const Toolchain& ptxas, const std::string& ptx,
                                  std::vector<std::string> options, std::chrono::duration<double> limit) {
  const TemporaryFolder folder;
  write_file(folder.path() / "input.ptx", ptx);
  options.emplace_back("input.ptx");
  Outcome<CompilerOutput> outcome = run_tool(ptxas, options, folder.path(), &CompilerOutput::cubin, limit);
  if (auto* output = std::get_if<CompilerOutput>(&outcome)) output->ptx = ptx;
  return outcome;
}

}  // namespace kernfit
