#include "measure/compile/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace kernfit {
namespace {

/// EM_CUDA, which the elf.h of an old glibc lacks.
constexpr std::uint16_t kCudaMachine = 190;
constexpr unsigned char kEntryPointFlag = 0x10;
/// From this ABI on, the architecture is in the second byte of the ELF flags.
constexpr unsigned char kBlackwellAbi = 8;
/// From sm_90 on, a linked cubin counts the driver's own kilobyte in the kernel's shared memory.
constexpr std::int64_t kReservedShared = 1024;

// The records of the .nv.info sections.
constexpr std::uint8_t kSizedFormat = 4;
enum Attribute : std::uint8_t {
  kMaxThreads = 0x05,
  kRequiredThreads = 0x10,
  kFrameSize = 0x11,
  kStackSize = 0x12,
  kParameter = 0x17,
  kParameterBytes = 0x19,
  kRegisters = 0x2f,
  kClusterDims = 0x3d,
  kLargeParameter = 0x45,
};

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    throw InputError("the cubin is truncated or damaged");
  return bytes.substr(offset, size);
}

template <class Value>
Value read_at(std::string_view bytes, std::uint64_t offset) {
  Value value{};
  slice(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view string_at(std::string_view table, std::uint64_t offset) {
  constexpr std::size_t kLongestName = 1 << 16;
  slice(table, offset, 1);
  const std::string_view rest = table.substr(offset, kLongestName);
  return rest.substr(0, rest.find('\0'));
}

Dim3 dims_of(std::string_view data) {
  Dim3 dims{};
  for (std::size_t axis = 0; axis < 3; ++axis)
    dims.at(axis) = std::max(1U, read_at<std::uint32_t>(data, 4 * axis));
  return dims;
}

template <class Visit>
void for_each_record(std::string_view section, Visit visit) {
  for (std::size_t offset = 0; offset < section.size();) {
    const auto value = read_at<std::uint16_t>(section, offset + 2);
    const bool sized = read_at<std::uint8_t>(section, offset) == kSizedFormat;
    const std::string_view data = slice(section, offset + 4, sized ? value : 0);
    visit(read_at<std::uint8_t>(section, offset + 1), value, data);
    offset += 4 + data.size();
  }
}

class Elf {
 public:
  explicit Elf(std::string_view bytes) : bytes_(bytes) {
    if (!bytes.starts_with(ELFMAG)) throw InputError("this is no cubin: it is not an ELF file");
    header_ = read_at<Elf64_Ehdr>(bytes, 0);
    if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_machine != kCudaMachine) {
      throw InputError("this is no cubin: it is an ELF file for another kind of processor");
    }
    slice(bytes, header_.e_phoff, std::uint64_t{header_.e_phnum} * header_.e_phentsize);
    const std::string_view names = contents(section_at(header_.e_shstrndx));
    for (std::uint64_t i = 0; i < header_.e_shnum; ++i) {
      const Elf64_Shdr section = section_at(i);
      sections_[string_at(names, section.sh_name)] = section;
    }
  }

  [[nodiscard]] std::int64_t arch() const {
    return (header_.e_ident[EI_ABIVERSION] >= kBlackwellAbi ? header_.e_flags >> 8 : header_.e_flags) & 0xff;
  }
  [[nodiscard]] bool is_linked() const { return header_.e_type == ET_EXEC; }

  [[nodiscard]] std::string_view contents(const std::string& name) const {
    const auto found = sections_.find(name);
    return found == sections_.end() ? std::string_view() : contents(found->second);
  }

  [[nodiscard]] std::int64_t size(const std::string& name) const {
    const auto found = sections_.find(name);
    return found == sections_.end()
               ? 0
               : static_cast<std::int64_t>(std::min<std::uint64_t>(found->second.sh_size, INT64_MAX));
  }

 private:
  [[nodiscard]] Elf64_Shdr section_at(std::uint64_t index) const {
    const std::string_view table = slice(bytes_, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
    return read_at<Elf64_Shdr>(table, index * sizeof(Elf64_Shdr));
  }
  [[nodiscard]] std::string_view contents(const Elf64_Shdr& section) const {
    return slice(bytes_, section.sh_offset, section.sh_size);
  }

  std::string_view bytes_;
  Elf64_Ehdr header_{};
  std::map<std::string_view, Elf64_Shdr> sections_;
};

KernelResources read_kernel(const Elf& elf, std::string_view name) {
  KernelResources kernel{.name = std::string(name), .constant_memory = elf.size(".nv.constant3")};
  kernel.static_shared = elf.size(".nv.shared." + kernel.name);
  if (elf.arch() >= 90 && elf.is_linked() && kernel.static_shared >= kReservedShared) {
    kernel.static_shared -= kReservedShared;
  }
  for_each_record(elf.contents(".nv.info." + kernel.name),
                  [&](int attribute, std::uint16_t value, std::string_view data) {
                    switch (attribute) {
                      case kMaxThreads: kernel.launch_bound = product(dims_of(data)); break;
                      case kRequiredThreads: kernel.required_block = dims_of(data); break;
                      case kClusterDims: kernel.cluster = dims_of(data); break;
                      case kParameterBytes: kernel.parameter_bytes = value; break;
                      case kParameter:
                      case kLargeParameter: ++kernel.parameter_count; break;
                      default: break;
                    }
                  });
  return kernel;
}

}  // namespace

CubinContents read_cubin(std::string_view bytes) {
  constexpr std::size_t kMostKernels = 8192;
  const Elf elf(bytes);
  const std::string_view symbols = elf.contents(".symtab");
  std::map<std::uint64_t, KernelResources> kernels;
  for (std::uint64_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = read_at<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kEntryPointFlag) == 0) continue;
    if (kernels.size() == kMostKernels) throw input_error("the cubin has more than {} kernels", kMostKernels);
    kernels[index] = read_kernel(elf, string_at(elf.contents(".strtab"), symbol.st_name));
  }
  for_each_record(
      elf.contents(".nv.info"), [&](int attribute, std::uint16_t /*value*/, std::string_view data) {
        if (attribute != kRegisters && attribute != kFrameSize && attribute != kStackSize) return;
        const auto kernel = kernels.find(read_at<std::uint32_t>(data, 0));
        const auto amount = read_at<std::uint32_t>(data, 4);
        // All ones marks a stack that recursion leaves unknown.
        if (kernel == kernels.end() || amount == UINT32_MAX) return;
        std::int64_t& field = attribute == kRegisters ? kernel->second.registers : kernel->second.stack;
        field = std::max<std::int64_t>(field, amount);
      });

  CubinContents contents{elf.arch(), elf.is_linked()};
  for (auto& entry : kernels) contents.kernels.push_back(std::move(entry.second));
  std::ranges::sort(contents.kernels, {}, &KernelResources::name);
  return contents;
}

}  // namespace kernfit
