#pragma once

#include "measure/compile/compiler.h"
#include "verify/project/nvcc_flags.h"
#include "verify/verification.h"

namespace kernfit {

/// A user's CUDA source or PTX, read once for all targets.
struct KernelFile {
  enum class Kind { Cuda, Ptx };

  std::string path;
  Kind kind = Kind::Cuda;
  std::string content;
  /// Given to whichever compiler takes the source.
  std::vector<std::string> options;
  BuildFlags flags;
  /// Set where the flags are those of a build with nvcc, so that NVRTC is not tried.
  bool needs_nvcc = false;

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
    /// Without inlining, to see which functions a kernel reaches.
    bool unoptimised = false;
    bool only_ptx = false;

    auto operator<=>(const Variant&) const = default;
  };

  /// It names the compiler and the image that it chooses in `verification`, and adds warnings there.
  FileBuilder(const KernelFile& file, Compilers& compilers, Verification& verification);

  /// Compiles with the first compiler that takes the file, instantiating this kernel template if one is
  /// named.
  Outcome<CompilerOutput> build(const std::string& instantiate);

  /// Compiles again with the compiler that `build` chose, once for each variant.
  Outcome<CompilerOutput> rebuild(const Variant& variant);

  /// The PTX that the source gives for another architecture; empty where it does not compile there.
  std::string ptx_for(const CodeTarget& code);

  /// Set where the source went through nvcc, and so may hold host code.
  [[nodiscard]] const std::optional<Toolchain>& nvcc() const { return nvcc_; }

 private:
  Outcome<CompilerOutput> with_nvrtc(const Variant& variant);
  Outcome<CompilerOutput> with_nvcc(const Toolchain& nvcc, const Variant& variant);
  Outcome<CompilerOutput> assemble(std::string ptx, const Variant& variant);
  [[nodiscard]] CompileJob source_job() const;
  [[nodiscard]] std::string architecture() const;
  Outcome<CompilerOutput> compile(const Variant& variant);
  Outcome<CompilerOutput> front_end(const Toolchain& nvcc, const CompileJob& job);
  void choose_nvcc(std::string_view failure);

  const KernelFile& file_;
  Compilers& compilers_;
  Verification& verification_;
  std::string instantiate_;
  /// Set once NVRTC has failed on what nvcc may take.
  std::optional<Toolchain> nvcc_;
  /// For sm_90a and its like, which add instructions that no other architecture will have.
  bool arch_specific_ = false;
  /// What the build's own flags compile the source for on this board, where they say.
  std::optional<CodeTarget> front_;
  std::map<Variant, Outcome<CompilerOutput>> rebuilt_;
};

}  // namespace kernfit
