#include "cli/shape_flags.h"

#include <algorithm>

#include "core/text.h"
#include "core/typing.h"

namespace kernfit::cli {
namespace {

using Shapes = std::map<std::string, Shape>;

bool is_range(const std::pair<std::int64_t, std::int64_t>& ends) {
  return ends.first >= 1 && ends.second >= ends.first && ends.second <= INT32_MAX;
}

/// `a=1x3`, or trtexec's `a:1x3,b:1x3`. Sizes may have commas between them too.
std::vector<std::string> entries_of(const std::string& text, char separator) {
  std::vector<std::string> entries = {""};
  for (const std::string_view piece : split(text, ',')) {
    const bool starts_one = contains(piece, {&separator, 1}) && contains(entries.back(), {&separator, 1});
    if (starts_one) entries.emplace_back();
    entries.back() += fmt::format("{}{}", entries.back().empty() ? "" : ",", piece);
  }
  return entries;
}

void add_shapes(std::string_view flag, const std::string& text, Shapes& most, Shapes& least) {
  const char separator = contains(text, "=") ? '=' : ':';
  for (const std::string& entry : entries_of(text, separator)) {
    const std::size_t end = entry.rfind(separator);
    const auto ranges = parse_ranges(end == std::string::npos ? "" : entry.substr(end + 1));
    if (!std::ranges::all_of(ranges, is_range))
      throw input_error(
          "--{} takes INPUT=1x3x224x224, with sizes of 1 or more or ranges such as 1..8, not '{}'", flag,
          printable(text));
    std::string_view name = trim(std::string_view(entry).substr(0, end));
    // trtexec wants quotes around a name that has a colon.
    if (name.size() > 2 && name.starts_with('\'') && name.ends_with('\''))
      name = name.substr(1, name.size() - 2);
    least[std::string(name)] = mapped(ranges, [](const auto& range) { return range.first; });
    most[std::string(name)] = mapped(ranges, [](const auto& range) { return range.second; });
  }
}

}  // namespace

void read_shape_flags(const Arguments& arguments, ModelOptions& options) {
  const std::string batch = arguments.text("batch").value_or("");
  if (contains(plain_typing(batch), "..")) {
    const auto ends = parse_range(batch);
    if (!is_range(ends))
      throw input_error("--batch takes a range such as 1..32, from 1 or more upwards, not '{}'",
                        printable(batch));
    options.batch = ends.second;
    if (ends.first < ends.second) options.least_batch = ends.first;
  } else {
    options.batch = arguments.integer("batch", 1);
  }
  for (const std::string& text : arguments.all("shape"))
    add_shapes("shape", text, options.shapes, options.least_shapes);
  for (const std::string& text : arguments.all("also-shape")) {
    auto& [most, least] = options.also_shapes.emplace_back();
    add_shapes("also-shape", text, most, least);
  }
}

}  // namespace kernfit::cli
