#pragma once

#include <array>
#include <filesystem>
#include <string>

namespace kernfit {

/// The secret that a server and its clients share.
struct Key {
  std::array<unsigned char, 32> bytes{};
};

/// From a file with one line of at least 32 characters, besides blank lines and `#` comments. Throws
/// InputError, whose message never quotes the file.
Key read_key_file(const std::filesystem::path& path);

/// Writes 256 random bits to a new file that only its owner can read. False if the file is there already.
bool create_key_file(const std::filesystem::path& path);

/// A warning if other users can read the file; else empty.
std::string key_file_warning(const std::filesystem::path& path);

}  // namespace kernfit
