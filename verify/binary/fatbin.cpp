// NVIDIA does not document this format. Tests compare what is read here with what nvcc was asked to write.

#include "verify/binary/fatbin.h"

#include <lz4.h>
#include <zstd.h>

#include "core/errors.h"
#include "measure/compile/elf.h"

namespace kernfit {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t size;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t compressed_size;
  std::uint32_t options_offset;
  std::uint32_t code_version;
  std::uint32_t arch;
  std::uint64_t name;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t unpacked_size;
};

enum Kind : std::uint16_t { kPtx = 1, kCubin = 2, kLtoIr = 8 };
enum Flag : std::uint64_t {
  kOldCompression = 0x1000,
  kLz4 = 0x2000,
  kZstd = 0x8000,
  kArchSpecific = 0x100000,
  kFamilySpecific = 0x200000,
};

constexpr std::uint64_t kLargestImage = std::uint64_t{512} << 20;

Image image_of(const EntryHeader& entry, std::string_view payload) {
  const auto has = [&](Flag flag) { return (entry.flags & flag) != 0; };
  if (has(kOldCompression)) throw InputError("a fatbin is compressed in a way that kernfit cannot read");
  const char* family = has(kFamilySpecific) ? "f" : "";
  Image image{{entry.arch, has(kArchSpecific) ? "a" : family, entry.kind == kPtx}, payload};
  if (has(kLz4) || has(kZstd)) {
    image.stored = slice(payload, 0, entry.compressed_size);
    image.compression = has(kLz4) ? Image::Compression::Lz4 : Image::Compression::Zstd;
    image.unpacked_size = entry.unpacked_size;
  }
  return image;
}

Fatbin read_entries(std::string_view bytes) {
  Fatbin fatbin;
  while (!bytes.empty()) {
    const auto entry = read_at<EntryHeader>(bytes, 0);
    if (entry.header_size < sizeof entry) throw InputError("a fatbin is damaged");
    const std::string_view payload = slice(bytes, entry.header_size, entry.padded_size);
    if (entry.kind == kPtx || entry.kind == kCubin) fatbin.images.push_back(image_of(entry, payload));
    fatbin.has_lto_ir |= entry.kind == kLtoIr;
    bytes.remove_prefix(entry.header_size + payload.size());
  }
  return fatbin;
}

}  // namespace

std::string Image::unpack() const {
  if (compression == Compression::None) return std::string(stored);
  if (unpacked_size > kLargestImage || stored.size() > kLargestImage)
    throw input_error("an image is larger than the limit of {} MiB", kLargestImage >> 20);
  std::string bytes(unpacked_size, '\0');
  const auto size = compression == Compression::Zstd
                        ? ZSTD_decompress(bytes.data(), bytes.size(), stored.data(), stored.size())
                        : static_cast<std::size_t>(LZ4_decompress_safe(stored.data(), bytes.data(),
                                                                       static_cast<int>(stored.size()),
                                                                       static_cast<int>(bytes.size())));
  // Both report an error as a huge size.
  if (size != bytes.size()) throw input_error("the compressed image for {} is damaged", code.name());
  return bytes;
}

std::vector<Fatbin> read_fatbins(std::string_view bytes) {
  std::vector<Fatbin> fatbins;
  // Zeros align each one.
  for (std::size_t start = 0; (start = bytes.find_first_not_of('\0', start)) != std::string_view::npos;) {
    const auto header = read_at<FatbinHeader>(bytes, start);
    if (!bytes.substr(start).starts_with(kFatbinMagic) || header.header_size < sizeof header)
      throw InputError("a fatbin is damaged");
    fatbins.push_back(read_entries(slice(bytes, start + header.header_size, header.size)));
    start += header.header_size + header.size;
  }
  return fatbins;
}

}  // namespace kernfit
