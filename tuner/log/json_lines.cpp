#include "tuner/log/json_lines.h"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "core/files.h"
#include "core/text.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

constexpr std::size_t kLongestLine = std::size_t{64} << 20;
constexpr std::size_t kBlockBytes = std::size_t{64} << 10;

/// A file's lines, however it was saved.
class Lines {
 public:
  explicit Lines(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    if (!file_) throw InputError(fmt::format("cannot read it: {}", std::strerror(errno)));
  }

  /// Valid until the next call.
  std::optional<std::string_view> next() {
    std::size_t end = text_.find('\n', start_);
    while (end == std::string::npos && file_) {
      text_.erase(0, std::exchange(start_, 0));
      const std::size_t searched = text_.size();
      if (searched > kLongestLine) throw InputError("the line is longer than the limit of 64 MiB");
      text_ += next_block();
      end = text_.find('\n', searched);
    }
    if (start_ >= text_.size()) return std::nullopt;
    end = std::min(end, text_.size());
    const std::size_t start = std::exchange(start_, end + 1);
    return std::string_view(text_).substr(start, end - start);
  }

 private:
  std::string read(std::size_t most) {
    std::string bytes(most, '\0');
    bytes.resize(static_cast<std::size_t>(file_.read(bytes.data(), std::ssize(bytes)).gcount()));
    if (file_.bad()) throw InputError(fmt::format("cannot read it: {}", std::strerror(errno)));
    return bytes;
  }

  /// Whether more must follow these bytes before they can be decoded: a CR, or half of a surrogate pair.
  [[nodiscard]] bool is_cut(std::string_view bytes) const {
    if (mark_.empty()) return bytes.ends_with('\r');
    const std::string_view unit = bytes.substr(bytes.size() - 2);
    const std::size_t high = mark_ == "\xFF\xFE" ? 1 : 0;
    return (unit[high] & 0xfc) == 0xd8 || (unit[high] == 0 && unit[1 - high] == '\r');
  }

  std::string next_block() {
    std::string bytes = read(kBlockBytes);
    if (std::exchange(is_first_block_, false)) {
      if (bytes.starts_with("\x1f\x8b")) throw InputError("the file is compressed; unpack it with gunzip");
      if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) mark_ = bytes.substr(0, 2);
      bytes.erase(0, mark_.size());
    }
    if (file_ && is_cut(bytes)) bytes += read(mark_.empty() ? 1 : 2);
    return plain_text(mark_ + bytes);
  }

  std::ifstream file_;
  bool is_first_block_ = true;
  /// UTF-16's byte-order mark, if the file has one.
  std::string mark_;
  std::string text_;
  std::size_t start_ = 0;
};

Json object_in(std::string_view line) {
  try {
    Json json = parse_json(line);
    if (json.is_object()) return json;
  } catch (const std::exception&) {
    if (line.starts_with('{')) throw InputError("the record is cut short or damaged");
  }
  throw InputError("this is not a kernfit log, nor a log in text, which has a JSON object on each line");
}

}  // namespace

void read_json_lines(const std::filesystem::path& path,
                     const std::function<bool(const Json&, std::int64_t)>& visit) {
  std::int64_t number = 0;
  const auto refusal = [&](std::string_view cause) {
    return InputError(
        fmt::format("{}{}: {}", path.string(), number > 0 ? fmt::format(":{}", number) : "", cause));
  };
  try {
    Lines lines(path);
    for (number = 1; const std::optional<std::string_view> read = lines.next(); ++number) {
      // This also takes off the byte-order marks that joined files keep.
      const std::string_view line = trim(*read);

      if (!line.empty() && !line.starts_with('#') && !visit(object_in(line), number)) return;
    }
  } catch (const EnvironmentError&) {
    throw;
  } catch (const InputError& error) {
    throw refusal(error.what());
  } catch (const std::exception& error) {
    // Boost adds where in its own sources it threw.
    const std::string_view cause = error.what();
    throw refusal(fmt::format("a value is missing or has the wrong form ({})",
                              printable(cause.substr(0, cause.find(" [")))));
  }
}

void require_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (!object.as_object().contains(key)) throw InputError(fmt::format("the record has no '{}'", key));
  }
}

}  // namespace kernfit
