#include "core/files.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>

#include "core/errors.h"
#include "core/output_file.h"

namespace kernfit {

namespace {

TemporaryPath make_temporary_folder() {
  const auto lock = delay_interrupts();
  std::string pattern = std::filesystem::temp_directory_path() / "kernfit-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    throw environment_error("cannot create {}: {}", pattern, std::strerror(errno));
  return TemporaryPath(pattern);
}

}  // namespace

std::string read_file(const std::filesystem::path& path, std::uintmax_t limit) {
  if (path.empty()) throw InputError("an empty word stands where a file's name should");
  std::error_code error;
  if (std::filesystem::is_directory(path, error))
    throw input_error("{} is a folder, not a file", path.string());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw input_error("cannot read {}: {}", path.string(), std::strerror(errno));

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
  if (size > limit) throw input_error("{} is larger than the limit of {} MiB", path.string(), limit >> 20);
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path, std::uintmax_t limit) {
  return plain_text(read_file(path, limit));
}

bool file_starts_with(const std::filesystem::path& path, std::string_view magic) {
  std::string start(magic.size(), '\0');
  return std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)) && start == magic;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  if (path.has_parent_path()) {
    // A temporary folder must not come back once an interrupt has removed it.
    const auto lock = delay_interrupts();
    // Where this fails, opening the file tells why.
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
  }
  OutputFile file(path);
  file.write(bytes);
  file.finish();
}

TemporaryFolder::TemporaryFolder() : folder_(make_temporary_folder()) {}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace kernfit
