#pragma once

#include <elf.h>

#include <map>
#include <string_view>

namespace kernfit {

/// Part of a file. Throws InputError if the file is too short for it.
std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size);

template <class Value>
Value read_at(std::string_view bytes, std::uint64_t offset) {
  Value value{};
  slice(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

/// The text at `offset` of a string table.
std::string_view string_at(std::string_view table, std::uint64_t offset);

/// The sections of a 64-bit ELF file: a cubin, or a host's object, library or program. Members throw
/// InputError.
class Elf {
 public:
  explicit Elf(std::string_view bytes);

  /// Whether the bytes start like an ELF file for a GPU.
  static bool is_cubin(std::string_view bytes);

  [[nodiscard]] const Elf64_Ehdr& header() const { return header_; }
  /// Empty where there is no such section.
  [[nodiscard]] std::string_view contents(std::string_view name) const;
  /// All zeros where there is no such section.
  [[nodiscard]] Elf64_Shdr section(std::string_view name) const;
  /// It also serves for a section that takes no room in the file.
  [[nodiscard]] std::int64_t size(std::string_view name) const;

 private:
  [[nodiscard]] std::string_view contents(const Elf64_Shdr& section) const;

  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::map<std::string_view, Elf64_Shdr> sections_;
};

}  // namespace kernfit
