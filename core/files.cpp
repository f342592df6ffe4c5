#include "core/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>
#include <fstream>

#include "core/output_file.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    units += static_cast<char16_t>(big_endian ? first << 8 | second : second << 8 | first);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

std::string without_byte_order_mark(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true);
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return std::string(bytes);
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::uintmax_t limit) {
  if (path.empty()) throw InputError("an empty word stands where a file's name should");
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    throw InputError(fmt::format("{} is a folder, not a file", path.string()));
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));

  // A pipe has no size, so the limit is checked while reading too.
  std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) size = 0;
  std::string bytes;
  if (size <= limit) bytes.reserve(size);
  std::array<char, 1 << 16> block{};
  while (size <= limit && stream.read(block.data(), block.size()).gcount() > 0) {
    bytes.append(block.data(), static_cast<std::size_t>(stream.gcount()));
    size = bytes.size();
  }
  if (size > limit) {
    throw InputError(fmt::format("{} is larger than the limit of {} MiB", path.string(), limit >> 20));
  }
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path, std::uintmax_t limit) {
  return plain_text(read_file(path, limit));
}

std::string plain_text(std::string_view bytes) {
  const std::string raw = without_byte_order_mark(bytes);
  std::string text;
  text.reserve(raw.size());
  for (std::size_t i = 0; i < raw.size(); ++i) {
    if (raw[i] == '\r' && raw[i + 1] == '\n') continue;
    text += raw[i] == '\r' ? '\n' : raw[i];
  }
  return text;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  // Where this fails, opening the file tells why.
  std::error_code ignored;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), ignored);
  OutputFile file(path);
  file.write(bytes);
  file.finish();
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "kernfit-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw EnvironmentError(fmt::format("cannot create {}: {}", pattern, std::strerror(errno)));
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace kernfit
