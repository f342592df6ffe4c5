#include "measure/compile/elf.h"

#include <algorithm>
#include <cstddef>

#include "kernfit/errors.h"

namespace kernfit {

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    throw InputError("the file is truncated or damaged");
  return bytes.substr(offset, size);
}

std::string_view string_at(std::string_view table, std::uint64_t offset) {
  constexpr std::size_t kLongestName = 1 << 16;
  slice(table, offset, 1);
  const std::string_view rest = table.substr(offset, kLongestName);
  return rest.substr(0, rest.find('\0'));
}

bool Elf::is_cubin(std::string_view bytes) {
  // EM_CUDA, which the elf.h of an old glibc lacks.
  constexpr std::uint16_t kCudaMachine = 190;
  return bytes.starts_with(ELFMAG) &&
         read_at<std::uint16_t>(bytes, offsetof(Elf64_Ehdr, e_machine)) == kCudaMachine;
}

Elf::Elf(std::string_view bytes) : bytes_(bytes), header_(read_at<Elf64_Ehdr>(bytes, 0)) {
  if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_ident[EI_DATA] == ELFDATA2MSB)
    throw InputError("only 64-bit, little-endian ELF files can be read");
  slice(bytes, header_.e_phoff, std::uint64_t{header_.e_phnum} * header_.e_phentsize);
  if (header_.e_shoff == 0) throw InputError("the ELF file has been stripped of its table of sections");

  // Numbers that outgrow the header are in the first section's entry.
  const auto first = read_at<Elf64_Shdr>(bytes, header_.e_shoff);
  const std::uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : first.sh_size & UINT32_MAX;
  const std::string_view table = slice(bytes, header_.e_shoff, count * sizeof(Elf64_Shdr));
  const auto section_at = [&](std::uint64_t index) {
    return read_at<Elf64_Shdr>(table, index * sizeof(Elf64_Shdr));
  };
  const std::string_view names =
      contents(section_at(header_.e_shstrndx != SHN_XINDEX ? header_.e_shstrndx : first.sh_link));
  for (std::uint64_t i = 0; i < count; ++i)
    sections_[string_at(names, section_at(i).sh_name)] = section_at(i);
}

std::string_view Elf::contents(const Elf64_Shdr& section) const {
  return section.sh_type == SHT_NOBITS ? std::string_view()
                                       : slice(bytes_, section.sh_offset, section.sh_size);
}

Elf64_Shdr Elf::section(std::string_view name) const {
  const auto found = sections_.find(name);
  return found != sections_.end() ? found->second : Elf64_Shdr{};
}

std::string_view Elf::contents(std::string_view name) const { return contents(section(name)); }

std::int64_t Elf::size(std::string_view name) const {
  return static_cast<std::int64_t>(std::min<std::uint64_t>(section(name).sh_size, INT64_MAX));
}

}  // namespace kernfit
