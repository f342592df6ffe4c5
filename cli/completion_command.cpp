
#include "cli/command.h"
#include "cli/output.h"
#include "core/target_catalog.h"
#include "core/terminal.h"
#include "core/text.h"

namespace kernfit::cli {
namespace {

/// Where it offers nothing, the shell offers files.
constexpr const char* kScript = R"sh(_kernfit() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flags= actions= choices=
  case ${{COMP_WORDS[1]}} in
{}  esac
  if ((COMP_CWORD == 1)); then
    choices="{} --help --version"
  elif [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == --target ]]; then
    choices="{}"
  elif [[ $word == -* ]]; then
    choices="$flags --json --help"
  elif ((COMP_CWORD == 2)); then
    choices=$actions
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}}
complete -o default -F _kernfit kernfit
)sh";

/// The first word of each alternative in a usage such as "list | export [FILE]".
std::vector<std::string_view> actions_in(std::string_view usage) {
  std::vector<std::string_view> actions;
  if (!contains(usage, " | ")) return actions;
  for (const std::string_view alternative : split(usage, '|'))
    actions.push_back(alternative.substr(0, alternative.find(' ')));
  return actions;
}

ExitCode run(const Arguments& arguments) {
  const std::string shell =
      arguments.positional().size() == 1 ? lower_case(arguments.positional().front()) : "";
  if (shell != "bash" && shell != "zsh")
    throw InputError("name the shell, bash or zsh, as in: source <(kernfit completion bash)");
  std::string cases;
  for (const Subcommand& command : all_commands()) {
    std::string flags;
    for (const Flag& flag : command.flags) flags += " --" + flag.long_name();
    cases += fmt::format("    {}) flags=\"{}\" actions=\"{}\" ;;\n", command.name, flags,
                         fmt::join(actions_in(command.usage), " "));
  }

  const std::string script =
      (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
      fmt::format(kScript, cases, joined(mapped(all_commands(), &Subcommand::name), " "),
                  joined(mapped(known_targets(), &Target::name), " "));
  arguments.has("json") ? print_json(JsonObject{{"script", script}}) : print_out("{}", script);
  return kDone;
}

}  // namespace

Subcommand completion_command() {
  return {"completion", "bash | zsh", "print a shell's completion script", {}, run};
}

}  // namespace kernfit::cli
