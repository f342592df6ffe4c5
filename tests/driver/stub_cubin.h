#pragma once

#include <elf.h>

#include <cstring>
#include <string>
#include <vector>

namespace kernfit::test {

/// The identifier before the parameters that follow each `marker`, such as "__global__ void".
inline std::vector<std::string> kernel_names(std::string_view text, std::string_view marker) {
  std::vector<std::string> names;
  for (std::size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker, at + 1)) {
    std::string_view rest = text.substr(at + marker.size());
    for (const std::string_view attribute : {" __launch_bounds__", " __cluster_dims__"}) {
      if (rest.starts_with(attribute)) rest.remove_prefix(rest.find(')') + 1);
    }
    rest.remove_prefix(rest.find_first_not_of(" \n"));
    names.emplace_back(rest.substr(0, rest.find('(')));
  }
  return names;
}

/// A cubin with these kernels and no code. Its entry point is a hash of the text that it stands for.
inline std::string stub_cubin(const std::vector<std::string>& kernels, std::string_view text,
                              std::int64_t arch = 90) {
  const auto bytes_of = [](const auto& value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  std::string strings("\0.strtab\0.symtab\0", 17);
  std::string symbols;
  for (const std::string& name : kernels) {
    symbols += bytes_of(
        Elf64_Sym{.st_name = static_cast<Elf64_Word>(strings.size()), .st_info = STT_FUNC, .st_other = 0x10});
    strings += name + '\0';
  }
  const std::size_t start = sizeof(Elf64_Ehdr);
  const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                          .e_type = ET_EXEC,
                          .e_machine = 190,  // EM_CUDA
                          .e_entry = std::hash<std::string_view>()(text),
                          .e_shoff = start + strings.size() + symbols.size(),
                          .e_flags = static_cast<Elf64_Word>(arch),
                          .e_shnum = 2};
  return bytes_of(header) + strings + symbols +
         bytes_of(Elf64_Shdr{.sh_name = 1, .sh_offset = start, .sh_size = strings.size()}) +
         bytes_of(Elf64_Shdr{.sh_name = 9, .sh_offset = start + strings.size(), .sh_size = symbols.size()});
}

/// Tells one cubin from another, stub or real.
inline std::size_t identity_of(const void* cubin) {
  Elf64_Ehdr header{};
  std::memcpy(&header, cubin, sizeof header);
  return std::hash<std::string_view>()({static_cast<const char*>(cubin), header.e_shoff});
}

}  // namespace kernfit::test
