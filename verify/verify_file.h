#pragma once

#include <mutex>

#include "verify/compiled_file.h"
#include "verify/host/host_code.h"

namespace kernfit {

/// Verifies the kernels of one source or PTX file, at the launches that the request or the host code gives.
class FileVerifier {
 public:
  FileVerifier(KernelFile file, const LaunchRequest& request, const std::vector<Target>& targets,
               Compilers& compilers)
      : file_(std::move(file)), request_(request), targets_(targets), compilers_(compilers) {}

  /// The results for each of these targets, given by index, which must share an architecture and a CUDA
  /// release. Threads may call it at once.
  std::vector<std::vector<Verification>> verify(const std::vector<std::size_t>& indices);

  /// The file's kernels, once it has compiled.
  [[nodiscard]] std::vector<std::string> symbols() const;

 private:
  const HostCode& host_code(const CompiledFile& compiled, std::size_t target);
  std::vector<Verification> verify_on(CompiledFile& compiled, std::size_t target);
  std::vector<Verification> verify_launches(CompiledFile& compiled, const std::string& symbol,
                                            const HostCode& host, const Target& target);

  KernelFile file_;
  const LaunchRequest& request_;
  const std::vector<Target>& targets_;
  Compilers& compilers_;
  mutable std::mutex mutex_;
  /// One for each target, once they have been read.
  std::vector<HostCode> host_code_;
  std::vector<std::string> symbols_;
};

/// One kernel at the request's launch, with its cubin, for tuning. Host code is not read. Throws InputError
/// where the request names no kernel of the file, or several.
Verification verify_kernel(const KernelFile& file, const LaunchRequest& request, const Target& target,
                           Compilers& compilers);

}  // namespace kernfit
