#include "measure/net/key.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <cstring>

#include "core/files.h"
#include "core/text.h"
#include "measure/rpc/channel.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

/// A recorded handshake lets anyone try keys offline, so a password will not do.
constexpr std::size_t kShortestKey = 32;
constexpr std::uintmax_t kLargestFile = std::uintmax_t{1} << 20;

}  // namespace

Key read_key_file(const fs::path& path) {
  const std::string text = read_text_file(path, kLargestFile);
  std::vector<std::string_view> lines = split(text, '\n');
  std::erase_if(lines, [](std::string_view line) { return line.empty() || line.starts_with('#'); });
  if (lines.size() != 1 || lines[0].size() < kShortestKey)
    throw input_error(
        "{} is no key file, which has one line of at least {} characters; kernfit-server makes one when its "
        "--key-file does not exist",
        path.string(), kShortestKey);
  const bool is_hex = lines[0].find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
  const std::string secret = is_hex ? lower_case(lines[0]) : std::string(lines[0]);
  Key key;
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), key.bytes.data());
  return key;
}

bool create_key_file(const fs::path& path) {
  std::error_code unknown;
  if (fs::exists(path, unknown)) return false;
  Key key;
  if (RAND_priv_bytes(key.bytes.data(), static_cast<int>(key.bytes.size())) != 1)
    throw EnvironmentError("OpenSSL has no random numbers for a key");
  const std::string text = fmt::format("{:02x}\n", fmt::join(key.bytes, ""));

  // Linked into place when whole, so that servers that start together agree on one key. Its mode is 600.
  std::string draft = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  const bool made = file.number() >= 0 &&
                    write(file.number(), text.data(), text.size()) == std::ssize(text) &&
                    fsync(file.number()) == 0 && link(draft.c_str(), path.c_str()) == 0;
  const int error = errno;
  if (file.number() >= 0) unlink(draft.c_str());
  if (made || error == EEXIST) return made;
  throw input_error("cannot create the key file {}: {}", path.string(), std::strerror(error));
}

std::string key_file_warning(const fs::path& path) {
  std::error_code unknown;
  const fs::file_status status = fs::status(path, unknown);
  if (!fs::is_regular_file(status) || (status.permissions() & fs::perms::others_read) == fs::perms::none)
    return "";
  return fmt::format("every user of this machine can read the key in {}; use chmod 600", path.string());
}

}  // namespace kernfit
