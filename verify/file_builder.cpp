#include "verify/file_builder.h"

#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "measure/compile/plain_paths.h"
#include "verify/compiler_log.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kLargestCubin = std::uintmax_t{256} << 20;
constexpr std::uintmax_t kLargestText = std::uintmax_t{32} << 20;

/// The log of a compile that ended and failed; else empty.
std::string_view failure_of(const Outcome<CompilerOutput>& outcome) {
  const auto* output = std::get_if<CompilerOutput>(&outcome);
  return output != nullptr && !output->compiled ? std::string_view(output->log) : "";
}

/// Replaces the value of a directive such as `.target`.
void set_directive(std::string& ptx, const std::string& directive, std::string_view value) {
  for (const std::string_view line : split(ptx, '\n')) {
    if (!line.starts_with(directive)) continue;
    ptx.replace(static_cast<std::size_t>(line.data() - ptx.data()), line.size(),
                fmt::format("{} {}", directive, value));
    return;
  }
}

}  // namespace

KernelFile KernelFile::read(const std::string& path) {
  const std::string extension = lower_case(fs::path(path).extension().string());
  KernelFile file{path, Kind::Cubin, read_file(path, kLargestCubin)};
  if (file.content.empty()) throw input_error("{} is empty", path);
  if (file.content.starts_with("\x50\xED\x55\xBA"))
    throw input_error("{} is a fatbin; take its cubins out with 'cuobjdump -xelf all'", path);
  if (file.content.starts_with("\177ELF") || extension == ".cubin") return file;
  if (file.content.size() > kLargestText)
    throw input_error("{} is larger than the limit of {} MiB", path, kLargestText >> 20);

  // Some tools save PTX with the NUL that ended it in memory.
  file.content = plain_text(file.content);
  while (file.content.ends_with('\0')) file.content.pop_back();
  if (trim(file.content).empty()) throw input_error("{} is empty", path);
  if (contains(file.content, {"\0", 1})) throw input_error("{} is neither text nor a cubin", path);
  const bool is_source = extension == ".cu" || extension == ".cuh";
  file.kind = !is_source && !PtxModule(file.content).target().empty() ? Kind::Ptx : Kind::Cuda;
  if (extension == ".ptx" && file.kind != Kind::Ptx)
    throw input_error("{} is not PTX: it has no .target line", path);
  return file;
}

std::string FileBuilder::architecture() const {
  return fmt::format("{}{}", verification_.target.arch, arch_specific_ ? "a" : "");
}

void FileBuilder::estimate_because(std::string reason) {
  verification_.exact = false;
  if (std::ranges::find(verification_.unchecked, reason) == verification_.unchecked.end())
    verification_.unchecked.push_back(std::move(reason));
}

Outcome<CompilerOutput> FileBuilder::build(const std::string& instantiate) {
  instantiate_ = instantiate;
  const std::string written_for =
      file_.kind == KernelFile::Kind::Ptx ? PtxModule(file_.content).target() : "";
  arch_specific_ = written_for.ends_with('a') || written_for.ends_with('f');
  Outcome<CompilerOutput> outcome = rebuild({});

  // nvcc includes the runtime's headers unasked, so it may know a name that NVRTC does not.
  const std::string failure(failure_of(outcome));
  if (file_.kind == KernelFile::Kind::Cuda && !nvcc_ &&
      (needs_host_compiler(failure) || contains(failure, "is undefined"))) {
    nvcc_ = compilers_.nvcc(verification_.target);
    if (nvcc_) outcome = rebuild({});
    if (!nvcc_ && needs_host_compiler(failure) && !contains(failure, "a host variable \""))
      throw environment_error(
          "{} holds host code or needs a header that NVRTC lacks, and there is no nvcc to "
          "compile it; run scripts/setup, install a CUDA toolkit, or name a folder with -I\n{}",
          file_.path, failure);
  }
  if (!arch_specific_ && verification_.target.arch >= 90 &&
      contains(failure_of(outcome), "not supported on .target")) {
    arch_specific_ = true;
    Outcome<CompilerOutput> specific = rebuild({});
    arch_specific_ = !contains(failure_of(specific), "not supported on .target");
    if (!arch_specific_) return outcome;
    verification_.warnings.push_back(
        {.verdict = Verdict::Unsupported,
         .message = fmt::format("the kernel uses instructions that only sm_{} has", architecture()),
         .fix = fmt::format("compile it with -gencode arch=compute_{0},code=sm_{0}", architecture())});
    return specific;
  }
  return outcome;
}

Outcome<CompilerOutput> FileBuilder::rebuild(const Variant& variant) {
  if (file_.kind == KernelFile::Kind::Ptx) return assemble(file_.content, variant);
  return nvcc_ ? with_nvcc(*nvcc_, variant) : with_nvrtc(variant);
}

bool FileBuilder::compiles_for(std::int64_t arch) {
  Verification elsewhere{.target = verification_.target};
  elsewhere.target.arch = arch;
  FileBuilder other(file_, compilers_, elsewhere);
  other.nvcc_ = nvcc_;
  const Outcome<CompilerOutput> outcome = other.rebuild({});
  return std::holds_alternative<CompilerOutput>(outcome) && !std::get<CompilerOutput>(outcome).ptx.empty();
}

CompileJob FileBuilder::source_job() const {
  const fs::path folder = fs::path(file_.path).parent_path();
  CompileJob job{file_.content,
                 file_.path,
                 {"-lineinfo", "-I" + (folder.empty() ? "." : folder.string())},
                 instantiate_,
                 true};
  job.options.insert(job.options.end(), file_.options.begin(), file_.options.end());
  return job;
}

Outcome<CompilerOutput> FileBuilder::with_nvrtc(const Variant& variant) {
  const Toolchain nvrtc = compilers_.nvrtc(verification_.target);
  verification_.compiled_by(nvrtc.name(), nvrtc.version);
  CompileJob job = source_job();
  // A toolkit keeps cuda_fp16.h and the like beside its NVRTC.
  const fs::path headers = fs::path(nvrtc.path).parent_path().parent_path() / "include";
  job.options.insert(job.options.end(), {"-I" + headers.string(), "-I" + (headers / "cccl").string(),
                                         "-arch=sm_" + architecture(), "--ptxas-options=-v"});
  if (variant.relocatable) job.options.emplace_back("-rdc=true");
  if (variant.most_registers)
    job.options.push_back(fmt::format("--maxrregcount={}", *variant.most_registers));
  Compiler compiler(nvrtc, compilers_.limit());
  if (!needs_plain_paths(job)) return compiler.compile(job);

  PlainPaths paths(job.name);
  job.name = paths.folder() / PlainPaths::kSource;
  for (std::string& option : job.options) {
    if (option.starts_with("-I")) option = "-I" + (paths.folder() / paths.link_to(option.substr(2))).string();
  }
  Outcome<CompilerOutput> outcome = compiler.compile(job);
  paths.restore(outcome);
  return outcome;
}

Outcome<CompilerOutput> FileBuilder::with_nvcc(const Toolchain& nvcc, const Variant& variant) {
  const std::int64_t arch = verification_.target.arch;
  CompileJob job = source_job();
  if (variant.unoptimised) job.options.front() = "-G";
  // An nvcc that has dropped this architecture can still make PTX for it, if the source is told which one it
  // is for.
  const bool dropped = arch < nvcc.archs.front();
  job.options.push_back("-arch=compute_" + (dropped ? std::to_string(nvcc.archs.front()) : architecture()));
  if (dropped)
    job.options.insert(job.options.end(), {"-U__CUDA_ARCH__", fmt::format("-D__CUDA_ARCH__={}0", arch)});
  verification_.compiled_by(nvcc.name(), nvcc.version);

  Outcome<CompilerOutput> front = run_nvcc(nvcc, job, compilers_.limit());
  auto* parsed = std::get_if<CompilerOutput>(&front);
  if (parsed == nullptr || !parsed->compiled || variant.unoptimised) return front;
  if (dropped) set_directive(parsed->ptx, ".target", "sm_" + architecture());
  Outcome<CompilerOutput> back = assemble(parsed->ptx, variant);
  verification_.compiler = nvcc.name() + ", " + verification_.compiler;
  verification_.exact = verification_.exact && nvcc.version == verification_.target.cuda;
  if (auto* assembled = std::get_if<CompilerOutput>(&back)) assembled->log.insert(0, parsed->log + "\n");
  return back;
}

Outcome<CompilerOutput> FileBuilder::assemble(std::string ptx, const Variant& variant) {
  const Toolchain ptxas = compilers_.ptxas(verification_.target);
  verification_.compiled_by(ptxas.name(), ptxas.version);
  std::vector<std::string> options = {"-v", "-arch=sm_" + architecture()};
  if (variant.relocatable) options.emplace_back("-c");
  if (variant.most_registers) options.push_back(fmt::format("--maxrregcount={}", *variant.most_registers));
  Outcome<CompilerOutput> outcome = run_ptxas(ptxas, ptx, options, compilers_.limit());

  const std::string newest(between(failure_of(outcome), "current version is '", "'"));
  if (newest.empty()) return outcome;
  if (file_.kind == KernelFile::Kind::Ptx) {
    estimate_because(fmt::format(
        "whether the board's driver reads this PTX: it is newer than {}, and was assembled as that", newest));
  }
  set_directive(ptx, ".version", newest);
  return run_ptxas(ptxas, ptx, options, compilers_.limit());
}

}  // namespace kernfit
