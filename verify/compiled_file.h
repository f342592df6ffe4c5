#pragma once

#include "verify/file_builder.h"
#include "verify/known_launch.h"
#include "verify/ptx/ptx_module.h"

namespace kernfit {

/// A source or PTX, compiled once for all its kernels and for all targets with one architecture and CUDA
/// release.
class CompiledFile {
 public:
  /// `kernel` is what the user named, if anything. Throws InputError if that is no instance of its template.
  CompiledFile(const KernelFile& file, const std::string& kernel, const Target& target, Compilers& compilers);
  CompiledFile(const CompiledFile&) = delete;
  CompiledFile& operator=(const CompiledFile&) = delete;

  /// What is wrong with the whole file on a target; nothing where it compiled.
  std::optional<Verification> failure(const Target& target);

  [[nodiscard]] std::vector<std::string> symbols() const;
  /// The symbol of the template instance that was made for the user's kernel, if one was.
  [[nodiscard]] const std::string& instance() const { return instance_; }
  [[nodiscard]] const std::optional<Toolchain>& nvcc() const { return builder_.nvcc(); }
  /// Empty where it only compiled with workarounds.
  [[nodiscard]] std::string cubin() const { return oversized_.empty() ? output_.cubin : ""; }

  Verification check(const std::string& symbol, const KnownLaunch& launch, const Target& target);

 private:
  void compile(const std::string& kernel);
  void take(Outcome<CompilerOutput> outcome);
  void instantiate(const std::string& kernel);
  [[nodiscard]] std::optional<Finding> refusal(const Target& target) const;
  void explain_failure(Finding& finding);
  const PtxModule& ptx_for(const CodeTarget& code);

  void check_oversized(Verification& result) const;
  void check_doubtful_calls(Verification& result);
  void check_body(const KnownLaunch& launch, const PtxKernel& code, Verification& result);
  void price_launch_bound(Finding& finding, const KernelResources& kernel, const Verification& result);
  void blame_variable(Finding& finding, const std::string& space, std::string_view keyword,
                      const PtxKernel* user) const;

  const KernelFile& file_;
  /// What every result starts from.
  Verification common_;
  FileBuilder builder_;
  CompilerOutput output_;
  PtxModule ptx_{""};
  std::vector<KernelResources> kernels_;
  /// The static shared bytes of the kernels that have too many.
  std::map<std::string, std::int64_t> oversized_;
  std::string instance_;
  std::map<CodeTarget, PtxModule> other_ptx_;
};

}  // namespace kernfit
