#pragma once

#include <vector>

#include "verify/binary/code_target.h"

namespace kernfit {

/// One compiled form of a translation unit: a cubin or PTX. It points into the file's bytes.
struct Image {
  enum class Compression { None, Lz4, Zstd };

  CodeTarget code;
  std::string_view stored;
  Compression compression = Compression::None;
  std::uint64_t unpacked_size = 0;

  /// Throws InputError.
  [[nodiscard]] std::string unpack() const;
};

/// The images of one translation unit, of which the driver loads one.
struct Fatbin {
  std::vector<Image> images;
  /// Whether it holds code for link-time optimisation, which only a linker makes into an image.
  bool has_lto_ir = false;
};

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";

/// A .fatbin file, or the section in which a linker has strung several together. Throws InputError.
std::vector<Fatbin> read_fatbins(std::string_view bytes);

}  // namespace kernfit
