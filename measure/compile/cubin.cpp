#include "measure/compile/cubin.h"

#include <algorithm>
#include <map>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "measure/compile/elf.h"

namespace kernfit {
namespace {

constexpr unsigned char kEntryPointFlag = 0x10;
/// From this ABI on, the architecture is in the second byte of the ELF flags.
constexpr unsigned char kBlackwellAbi = 8;
/// Before it, this flag marks sm_90a. From then on a record of .nv.compat does, or else the second flag.
constexpr std::uint32_t kArchSpecificFlag = 0x800;
constexpr std::uint8_t kArchSpecificRecord = 0x09;
constexpr std::uint32_t kBlackwellArchSpecificFlag = 0x8;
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
  kExitOffsets = 0x1c,
  kRegisters = 0x2f,
  kToolkit = 0x37,
  kClusterDims = 0x3d,
  kLargeParameter = 0x45,
};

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

CubinContents read_header(const Elf& elf) {
  const std::uint32_t flags = elf.header().e_flags;
  const bool is_new = elf.header().e_ident[EI_ABIVERSION] >= kBlackwellAbi;
  CubinContents contents{
      .arch = (is_new ? flags >> 8 : flags) & 0xff,
      .linked = elf.header().e_type == ET_EXEC,
      .arch_specific = (flags & (is_new ? kBlackwellArchSpecificFlag : kArchSpecificFlag)) != 0};
  for_each_record(elf.contents(".nv.compat"),
                  [&](int attribute, std::uint16_t value, std::string_view /*data*/) {
                    if (attribute == kArchSpecificRecord) contents.arch_specific = value != 0;
                  });
  return contents;
}

/// 129 stands for CUDA 12.9.
std::int64_t release_of(std::int64_t number) { return number / 10 * 1000 + number % 10 * 10; }

/// It also notes in `contents` what the kernel tells of the whole cubin.
KernelResources read_kernel(const Elf& elf, std::string_view name, CubinContents& contents) {
  KernelResources kernel{.name = std::string(name), .constant_memory = elf.size(".nv.constant3")};
  kernel.static_shared = elf.size(".nv.shared." + kernel.name);
  if (contents.arch >= 90 && contents.linked && kernel.static_shared >= kReservedShared) {
    kernel.static_shared -= kReservedShared;
  }
  // A kernel from another assembler than ptxas may have its registers only here.
  kernel.registers = elf.section(".text." + kernel.name).sh_info >> 24;
  bool returns = false;
  for_each_record(elf.contents(".nv.info." + kernel.name),
                  [&](int attribute, std::uint16_t value, std::string_view data) {
                    switch (attribute) {
                      case kMaxThreads: kernel.launch_bound = product(dims_of(data)); break;
                      case kRequiredThreads: kernel.required_block = dims_of(data); break;
                      case kClusterDims: kernel.cluster = dims_of(data); break;
                      case kParameterBytes: kernel.parameter_bytes = value; break;
                      case kExitOffsets: returns = true; break;
                      case kToolkit: contents.toolkit = release_of(read_at<std::uint32_t>(data, 0)); break;
                      case kParameter:
                      case kLargeParameter: ++kernel.parameter_count; break;
                      default: break;
                    }
                  });
  if (!returns && contents.linked) contents.never_returning.insert(kernel.name);
  return kernel;
}

}  // namespace

CubinContents read_cubin(std::string_view bytes) {
  constexpr std::size_t kMostKernels = 8192;
  if (!bytes.starts_with(ELFMAG)) throw InputError("this is no cubin: it is not an ELF file");
  if (!Elf::is_cubin(bytes))
    throw InputError("this is no cubin: it is an ELF file for another kind of processor");
  const Elf elf(bytes);
  CubinContents contents = read_header(elf);
  const std::string_view symbols = elf.contents(".symtab");
  std::map<std::uint64_t, KernelResources> kernels;
  for (std::uint64_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = read_at<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kEntryPointFlag) == 0) continue;
    // Relocatable code also lists the kernels of other files that it launches.
    if (symbol.st_shndx == SHN_UNDEF && !contents.linked) continue;
    if (kernels.size() == kMostKernels) throw input_error("the cubin has more than {} kernels", kMostKernels);
    kernels[index] = read_kernel(elf, string_at(elf.contents(".strtab"), symbol.st_name), contents);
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

  for (auto& entry : kernels) contents.kernels.push_back(std::move(entry.second));
  std::ranges::sort(contents.kernels, {}, &KernelResources::name);
  return contents;
}

}  // namespace kernfit
