#pragma once

#include "measure/compile/compiler.h"
#include "verify/verification.h"

namespace kernfit {

/// A user's kernel file, read once for all targets.
struct KernelFile {
  enum class Kind { Cuda, Ptx, Cubin };

  std::string path;
  Kind kind = Kind::Cuda;
  std::string content;
  /// `-DNAME=VALUE`, `-IFOLDER` and the like, for a source.
  std::vector<std::string> options;

  /// The kind is told from the content first and the name second. Throws InputError.
  static KernelFile read(const std::string& path);
};

/// Makes a cubin for one target from CUDA or PTX, with whichever compilers that takes.
class FileBuilder {
 public:
  struct Variant {
    /// Leaves shared memory unplaced, so that a kernel with too much of it still gives a cubin.
    bool relocatable = false;
    /// What a launch bound would cap registers at.
    std::optional<std::int64_t> most_registers;
    /// Without inlining, to see which functions a kernel reaches. Only the PTX is made.
    bool unoptimised = false;
  };

  /// It names the compiler that it chooses in `verification`, and adds warnings there.
  FileBuilder(const KernelFile& file, Compilers& compilers, Verification& verification)
      : file_(file), compilers_(compilers), verification_(verification) {}

  /// Compiles with the first compiler that takes the file, instantiating this kernel template if one is
  /// named.
  Outcome<CompilerOutput> build(const std::string& instantiate);

  /// Compiles again with the compiler that `build` chose.
  Outcome<CompilerOutput> rebuild(const Variant& variant);

  /// Whether the source, which failed for the target, gets through the compiler's front end for another
  /// architecture.
  bool compiles_for(std::int64_t arch);

 private:
  Outcome<CompilerOutput> with_nvrtc(const Variant& variant);
  Outcome<CompilerOutput> with_nvcc(const Toolchain& nvcc, const Variant& variant);
  Outcome<CompilerOutput> assemble(std::string ptx, const Variant& variant);
  [[nodiscard]] CompileJob source_job() const;
  [[nodiscard]] std::string architecture() const;
  void estimate_because(std::string reason);

  const KernelFile& file_;
  Compilers& compilers_;
  Verification& verification_;
  std::string instantiate_;
  /// Set once NVRTC has failed on what nvcc may take.
  std::optional<Toolchain> nvcc_;
  /// For sm_90a and its like, which add instructions that no other architecture will have.
  bool arch_specific_ = false;
};

}  // namespace kernfit
