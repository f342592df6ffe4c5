// The one place where bytes become text. Its functions are declared in core/files.h.

#include <rapidjson/encodedstream.h>
#include <rapidjson/filereadstream.h>
#include <rapidjson/memorystream.h>

#include <cstring>
#include <utility>

#include "core/errors.h"
#include "core/files.h"

namespace kernfit {
namespace {

/// An output stream for RapidJSON that turns CR and CRLF into LF.
struct Output {
  using Ch = char;
  void Put(char byte) {  // NOLINT(readability-identifier-naming)
    if (std::exchange(last, byte) != '\r' || byte != '\n') text += byte == '\r' ? '\n' : byte;
  }
  std::string text;
  char last = 0;
};

/// Calls `drain` with the text so far after each character, until it returns false. Returns what it left.
template <class Bytes, class Drain>
std::string decode(Bytes& bytes, Drain drain) {
  // It finds the encoding, and being header-only it also builds for boards.
  rapidjson::AutoUTFInputStream<unsigned, Bytes> input(bytes);
  Output output;
  while (drain(output.text)) {
    const std::size_t position = bytes.Tell();
    if (input.Peek() == 0) {
      // The stream gives NUL at its end too, but no longer advances.
      input.Take();
      if (bytes.Tell() == position) break;
      output.Put('\0');
    } else if (input.GetType() == rapidjson::kUTF8) {
      // Unchecked, so that Latin-1 in a source's comments reaches the compiler as it is.
      output.Put(static_cast<char>(input.Take()));
    } else {
      rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, output);
    }
  }
  return std::move(output.text);
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  rapidjson::MemoryStream stream(bytes.data(), bytes.size());
  return decode(stream, [](const std::string&) { return true; });
}

void read_lines(const std::filesystem::path& path, std::size_t longest,
                const std::function<bool(std::string_view)>& visit) {
  const auto unreadable = [] { return input_error("cannot read it: {}", std::strerror(errno)); };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw unreadable();
  std::string buffer(1 << 16, '\0');
  rapidjson::FileReadStream stream(file.get(), buffer.data(), buffer.size());
  const std::string last = decode(stream, [&](std::string& line) {
    if (line.ends_with('\n')) return visit(std::exchange(line, {}));
    if (line.size() <= longest) return true;
    throw input_error("the line is longer than the limit of {} MiB", longest >> 20);
  });
  if (std::ferror(file.get()) != 0) throw unreadable();
  if (!last.empty()) visit(last);
}

}  // namespace kernfit
