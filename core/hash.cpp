#include "core/hash.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <random>

namespace kernfit {

std::string digest(std::initializer_list<std::string_view> parts) {
  std::string framed;
  for (const std::string_view part : parts) framed += fmt::format("{}:{}", part.size(), part);
  return checksum(framed);
}

std::string checksum(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string unique_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace kernfit
