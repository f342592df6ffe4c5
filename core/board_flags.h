#pragma once

// The command line of kernfit-server and kernfit-run. CLI11 is header-only, so it also builds for boards.

#include <CLI/CLI.hpp>
#include <span>

#include "core/text.h"

namespace kernfit {

/// For a flag of whole numbers. CLI11 alone would read 010 as octal.
inline CLI::Validator whole_number(const char* flag, std::int64_t least, std::int64_t most) {
  const auto to_decimal = [=](std::string& text) {
    const std::optional<std::int64_t> number = parse_integer(text);
    if (!number || *number < least || *number > most)
      throw input_error("{} takes a whole number from {} to {}, not '{}'", flag, least, most,
                        printable(text));
    text = std::to_string(*number);
    return std::string();
  };
  return {to_decimal, ""};
}

/// Returns false after it has printed the help or the version. Throws InputError.
inline bool parse_flags(CLI::App& app, std::span<char*> typed) {
  app.allow_extras()->set_version_flag("--version", app.get_name() + " " KERNFIT_VERSION);
  std::vector<std::string> names;
  for (CLI::Option* flag : app.get_options([](CLI::Option* one) { return one->nonpositional(); })) {
    names.push_back(flag->get_name());
    flag->allow_extra_args(false)->each([flag](const std::string& value) {
      if (value.starts_with("--")) throw InputError(flag->get_name() + " needs a value");
    });
  }
  std::vector<std::string> words;
  for (const std::string_view word : typed.subspan(1)) {
    // CLI11 2.1 knows neither a flag cut to a unique prefix, nor `--flag=` for an empty value.
    const std::string_view name = word.substr(0, word.find('='));
    const auto is_meant = [&](const std::string& full) { return name.size() > 2 && full.starts_with(name); };
    words.emplace_back(word);
    if (std::ranges::count_if(names, is_meant) != 1) continue;
    words.back() = *std::ranges::find_if(names, is_meant);
    if (name == word) continue;
    if (app.get_option(words.back())->get_expected_min() == 0)
      throw InputError(words.back() + " takes no value");
    words.emplace_back(word.substr(name.size() + 1));
  }
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ArgumentMismatch& error) {
    throw input_error("{} {}", split(error.what(), ':').front(),
                      contains(error.what(), "missing") ? "needs a value" : "is given twice");
  } catch (const CLI::ParseError& error) {
    throw InputError(printable(error.what()));
  }
  for (const std::string& word : app.remaining()) {
    if (!word.starts_with('-')) throw input_error("'{}' is not expected here", printable(word));
    if (word != "--")
      throw input_error("unknown flag '{}'; {}", printable(word), suggest(split(word, '=').front(), names));
  }
  return true;
}

}  // namespace kernfit
