#include "cli/arguments.h"

#include <boost/program_options.hpp>
#include <filesystem>
#include <span>
#include <sstream>

#include "core/text.h"
#include "core/typing.h"

namespace kernfit::cli {
namespace {

namespace options = boost::program_options;

constexpr double kLongestDuration = 366 * 24 * 3600.0;

options::options_description describe(const std::vector<Flag>& flags) {
  options::options_description description("Flags", 110, 70);
  for (const Flag& flag : flags) {
    if (flag.value.empty()) {
      description.add_options()(flag.name.c_str(), flag.help.c_str());
    } else {
      description.add_options()(flag.name.c_str(), options::value<std::string>()->value_name(flag.value),
                                flag.help.c_str());
    }
  }
  return description;
}

bool is_file(const std::string& word) {
  std::error_code unknown;
  return std::filesystem::exists(word, unknown);
}

/// `--Link_Timeout=1s` as `--link-timeout=1s`, also where a word processor has made one dash of the two.
std::string respelt(const std::string& word, const std::vector<Flag>& flags) {
  const std::string typed = word.substr(0, word.find('='));
  const bool is_typeset = !typed.starts_with('-') && plain_typing(typed).starts_with('-') && !is_file(word);
  if (!typed.starts_with("--") && !is_typeset) return word;
  const auto flag =
      std::ranges::find(flags, name_key(typed), [](const Flag& one) { return name_key(one.long_name()); });
  return flag != flags.end() ? "--" + flag->long_name() + word.substr(typed.size()) : word;
}

/// The shell cuts `--target t4, a100` and `conv2d:c=8, h=8` at their spaces.
bool goes_on(const std::string& list, const std::string& word) {
  return (list.ends_with(',') || word.starts_with(',')) && !word.starts_with('-') && !contains(word, ":") &&
         !is_file(word) && !is_file(list);
}

std::vector<std::string> as_meant(const std::vector<std::string>& typed, const std::vector<Flag>& flags) {
  const auto end_of_flags = std::ranges::find(typed, "--");
  std::vector<std::string> words;
  for (const std::string& each : std::span(typed.begin(), end_of_flags)) {
    const std::string word = respelt(each, flags);
    if (words.empty() || !goes_on(words.back(), word)) words.emplace_back();
    words.back() += word;
  }
  words.insert(words.end(), end_of_flags, typed.end());
  return words;
}

std::vector<options::option> parse(const std::vector<std::string>& words, const std::vector<Flag>& flags) {
  // An abbreviation that works today would break when a later version adds a flag.
  constexpr int kStyle =
      options::command_line_style::unix_style & ~options::command_line_style::allow_guessing;
  const options::options_description description = describe(flags);
  try {
    return options::command_line_parser(as_meant(words, flags))
        .options(description)
        .style(kStyle)
        .run()
        .options;
  } catch (const options::unknown_option& error) {
    const auto names = mapped(flags, [](const Flag& flag) { return "--" + flag.long_name(); });
    const std::string typed = error.get_option_name().substr(0, error.get_option_name().find('='));
    throw input_error("unknown flag '{}'; {}", printable(typed), suggest(typed, names));
  } catch (const options::error& error) {
    throw InputError(printable(error.what()));
  }
}

std::optional<double> seconds_of(std::string_view text) {
  static const std::map<std::string_view, double> units = {{"ms", 1e-3}, {"", 1},     {"s", 1},   {"sec", 1},
                                                           {"m", 60},    {"min", 60}, {"h", 3600}};
  double total = 0;
  while (!text.empty()) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    text.remove_prefix(digits.size());
    const std::string_view unit = text.substr(0, text.find_first_of("0123456789."));
    text.remove_prefix(unit.size());
    const auto number = parse_number(digits);
    const auto scale = units.find(trim(unit));
    // In "1h30", the 30 could be minutes or seconds.
    if (!number || scale == units.end() || (trim(unit).empty() && (total > 0 || !text.empty())))
      return std::nullopt;
    total += *number * scale->second;
  }
  return total;
}

}  // namespace

Arguments::Arguments(const std::vector<std::string>& words, const std::vector<Flag>& flags) {
  for (const options::option& option : parse(words, flags)) {
    auto& values = option.string_key.empty() ? positional_ : values_[option.string_key];
    values.insert(values.end(), option.value.begin(), option.value.end());
  }
  for (const Flag& flag : flags) {
    const std::vector<std::string> values = all(flag.long_name());
    if (!flag.repeats && values.size() > 1) throw input_error("--{} is given twice", flag.long_name());
    for (const std::string& value : values) {
      // That would be the next flag, unless the value is another program's flags.
      if (value.starts_with("--") && flag.value != "FLAGS")
        throw input_error("--{} needs a value, {}", flag.long_name(), flag.value);
    }
  }
}

void Arguments::expect_no_positional() const {
  if (!positional_.empty()) throw input_error("'{}' is not expected here", printable(positional_.front()));
}

std::vector<std::string> Arguments::all(const std::string& flag) const {
  return has(flag) ? values_.at(flag) : std::vector<std::string>();
}

std::optional<std::string> Arguments::text(const std::string& flag) const {
  return has(flag) ? std::optional(values_.at(flag).at(0)) : std::nullopt;
}

std::string Arguments::required(const std::string& flag) const {
  if (!has(flag)) throw input_error("--{} is required", flag);
  return values_.at(flag).at(0);
}

std::optional<std::int64_t> Arguments::integer(const std::string& flag, std::int64_t least,
                                               std::int64_t most) const {
  if (!has(flag)) return std::nullopt;
  const auto value = parse_integer(required(flag));
  if (!value || *value < least || *value > most)
    throw input_error("--{} takes a whole number from {} to {}, not '{}'", flag, least, most,
                      printable(required(flag)));
  return value;
}

std::optional<std::chrono::duration<double>> Arguments::duration(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  const auto seconds = seconds_of(lower_case(trim(required(flag))));
  if (!seconds || *seconds <= 0 || *seconds > kLongestDuration)
    throw input_error("--{} takes a time such as 90s, 5m or 1h30m, up to a year, not '{}'", flag,
                      printable(required(flag)));
  return std::chrono::duration<double>(*seconds);
}

std::string help_text(const std::vector<Flag>& flags) {
  std::ostringstream text;
  text << describe(flags);
  return text.str();
}

}  // namespace kernfit::cli
