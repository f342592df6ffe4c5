#include "verify/file_builder.h"

#include <algorithm>

#include "core/files.h"
#include "core/hash.h"
#include "core/text.h"
#include "measure/compile/plain_paths.h"
#include "verify/compiler_log.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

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

/// The cache's entry for `key`, or else what `compile` gives, which is stored if it succeeded.
template <class Compile>
Outcome<CompilerOutput> cached(const CubinCache& cache, const std::string& key,
                               std::string CompilerOutput::* product, Compile compile) {
  if (const std::optional<std::string> entry = cache.find(key)) {
    CompilerOutput output{true, entry->substr(0, entry->find('\0'))};
    output.*product = entry->substr(output.log.size() + 1);
    return output;
  }
  Outcome<CompilerOutput> outcome = compile();
  const auto* output = std::get_if<CompilerOutput>(&outcome);
  if (output != nullptr && output->compiled && !contains(output->log, {"\0", 1}))
    cache.store(key, output->log + '\0' + output->*product);
  return outcome;
}

}  // namespace

KernelFile KernelFile::read(const std::string& path) {
  const std::string extension = lower_case(fs::path(path).extension().string());
  KernelFile file{path, Kind::Cuda, read_file(path, kLargestText)};
  if (file.content.empty()) throw input_error("{} is empty", path);
  if (extension == ".cubin") throw input_error("{} is no cubin: it is not an ELF file", path);

  // Some tools save PTX with the NUL that ended it in memory.
  file.content = plain_text(file.content);
  while (file.content.ends_with('\0')) file.content.pop_back();
  if (trim(file.content).empty()) throw input_error("{} is empty", path);
  if (contains(file.content, {"\0", 1}))
    throw input_error(
        "{} is neither text nor a kind of binary that kernfit reads: ELF, fatbin, ar, zip or tar", path);
  const bool is_source = extension == ".cu" || extension == ".cuh";
  file.kind = !is_source && !PtxModule(file.content).target().empty() ? Kind::Ptx : Kind::Cuda;
  if (extension == ".ptx" && file.kind != Kind::Ptx)
    throw input_error("{} is not PTX: it has no .target line", path);
  return file;
}

std::string FileBuilder::architecture() const {
  return fmt::format("{}{}", verification_.target.arch, arch_specific_ ? "a" : "");
}

FileBuilder::FileBuilder(const KernelFile& file, Compilers& compilers, Verification& verification)
    : file_(file), compilers_(compilers), verification_(verification) {
  const std::vector<Gencode>& gencodes = file.flags.gencodes;
  if (const auto chosen = choose_image(mapped(gencodes, &Gencode::code), verification.target.arch)) {
    front_ = gencodes[*chosen].front;
    verification.image = gencodes[*chosen].code.name();
  }
}

/// `failure` is NVRTC's log, or empty where NVRTC is not to be tried.
void FileBuilder::choose_nvcc(std::string_view failure) {
  nvcc_ = compilers_.nvcc(verification_.target);
  if (nvcc_) return;
  if (failure.empty())
    throw environment_error("{} needs nvcc, and none was found; run scripts/setup, or install a CUDA toolkit",
                            file_.path);
  if (needs_host_compiler(failure) && !contains(failure, "a host variable \""))
    throw environment_error(
        "{} holds host code or needs a header that NVRTC lacks, and there is no nvcc to "
        "compile it; run scripts/setup, install a CUDA toolkit, or name a folder with -I\n{}",
        file_.path, failure);
}

Outcome<CompilerOutput> FileBuilder::build(const std::string& instantiate) {
  instantiate_ = instantiate;
  rebuilt_.clear();
  const bool is_source = file_.kind == KernelFile::Kind::Cuda;
  const auto written_for = is_source ? front_ : CodeTarget::parse(PtxModule(file_.content).target());
  arch_specific_ = written_for && !written_for->suffix.empty();
  if (is_source && (file_.needs_nvcc || !compilers_.may_use_nvrtc())) choose_nvcc("");
  Outcome<CompilerOutput> outcome = compile({});

  // nvcc includes the runtime's headers unasked, so it may know a name that NVRTC does not.
  const std::string failure(failure_of(outcome));
  if (is_source && !nvcc_ && (needs_host_compiler(failure) || contains(failure, "is undefined"))) {
    choose_nvcc(failure);
    if (nvcc_) outcome = compile({});
  }
  if (!arch_specific_ && !front_ && verification_.target.arch >= 90 &&
      contains(failure_of(outcome), "not supported on .target")) {
    arch_specific_ = true;
    Outcome<CompilerOutput> specific = compile({});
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
  if (!rebuilt_.contains(variant)) rebuilt_.emplace(variant, compile(variant));
  return rebuilt_.at(variant);
}

Outcome<CompilerOutput> FileBuilder::compile(const Variant& variant) {
  if (file_.kind == KernelFile::Kind::Ptx) return assemble(file_.content, variant);
  return nvcc_ ? with_nvcc(*nvcc_, variant) : with_nvrtc(variant);
}

std::string FileBuilder::ptx_for(const CodeTarget& code) {
  Verification elsewhere{.target = verification_.target};
  elsewhere.target.arch = code.arch;
  elsewhere.target.cuda = 0;
  FileBuilder other(file_, compilers_, elsewhere);
  other.nvcc_ = nvcc_;
  other.instantiate_ = instantiate_;
  other.front_ = code;
  other.arch_specific_ = !code.suffix.empty();
  try {
    const Outcome<CompilerOutput> outcome = other.compile({.only_ptx = true});
    return std::holds_alternative<CompilerOutput>(outcome) ? std::get<CompilerOutput>(outcome).ptx : "";
  } catch (const EnvironmentError&) {
    // No installed compiler knows that architecture.
    return "";
  }
}

CompileJob FileBuilder::source_job() const {
  const fs::path folder = fs::path(file_.path).parent_path();
  CompileJob job{file_.content,
                 file_.path,
                 {"-lineinfo", "-I" + (folder.empty() ? "." : folder.string())},
                 instantiate_,
                 true};
  job.options.insert(job.options.end(), file_.options.begin(), file_.options.end());
  std::ranges::copy(file_.flags.preprocessor, std::back_inserter(job.options));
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

Outcome<CompilerOutput> FileBuilder::front_end(const Toolchain& nvcc, const CompileJob& job) {
  const auto compile = [&] { return run_nvcc(nvcc, job, compilers_.limit()); };
  if (!compilers_.cache().is_on()) return compile();
  // Only the preprocessor knows which headers the source has.
  Outcome<CompilerOutput> outcome = run_nvcc(nvcc, job, compilers_.limit(), NvccProduct::PreprocessedSource);
  const auto* source = std::get_if<CompilerOutput>(&outcome);
  if (source == nullptr || !source->compiled) return outcome;
  return cached(compilers_.cache(), digest({nvcc.path, nvcc.name(), joined(job.options, "\n"), source->ptx}),
                &CompilerOutput::ptx, compile);
}

Outcome<CompilerOutput> FileBuilder::with_nvcc(const Toolchain& nvcc, const Variant& variant) {
  const CodeTarget code = front_.value_or(CodeTarget{verification_.target.arch, arch_specific_ ? "a" : ""});
  CompileJob job = source_job();
  std::ranges::copy(file_.flags.front_end, std::back_inserter(job.options));
  if (file_.flags.relocatable) job.options.emplace_back("-rdc=true");
  if (variant.unoptimised) job.options.front() = "-G";
  // An nvcc that has dropped this architecture can still make PTX for it, if the source is told which one it
  // is for.
  const bool dropped = code.arch < nvcc.archs.front();
  job.options.push_back("-arch=compute_" + (dropped ? std::to_string(nvcc.archs.front()) : code.number()));
  if (dropped)
    job.options.insert(job.options.end(), {"-U__CUDA_ARCH__", fmt::format("-D__CUDA_ARCH__={}0", code.arch)});
  verification_.compiled_by(nvcc.name(), nvcc.version);

  Outcome<CompilerOutput> front = front_end(nvcc, job);
  auto* parsed = std::get_if<CompilerOutput>(&front);
  if (parsed == nullptr || !parsed->compiled || variant.only_ptx) return front;
  if (dropped) {
    const bool for_debugging = std::ranges::count(job.options, "-G") > 0;
    set_directive(parsed->ptx, ".target", "sm_" + code.number() + (for_debugging ? ", debug" : ""));
  }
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
  std::ranges::copy(file_.flags.assembler, std::back_inserter(options));
  if (variant.relocatable || file_.flags.relocatable) options.emplace_back("-c");
  if (variant.most_registers) options.push_back(fmt::format("--maxrregcount={}", *variant.most_registers));
  const auto run = [&] { return run_ptxas(ptxas, ptx, options, compilers_.limit()); };
  const auto run_as_any_version = [&] {
    Outcome<CompilerOutput> first = run();
    const std::string newest(between(failure_of(first), "current version is '", "'"));
    if (newest.empty()) return first;
    set_directive(ptx, ".version", newest);
    return run();
  };
  Outcome<CompilerOutput> outcome =
      cached(compilers_.cache(), digest({ptxas.path, ptxas.name(), joined(options, "\n"), ptx}),
             &CompilerOutput::cubin, run_as_any_version);
  if (auto* output = std::get_if<CompilerOutput>(&outcome)) output->ptx = std::move(ptx);
  return outcome;
}

}  // namespace kernfit
