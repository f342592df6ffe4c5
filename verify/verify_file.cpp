#include "verify/verify_file.h"

#include <algorithm>
#include <filesystem>

#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/text.h"
#include "kernels/verify/launch_limits.h"
#include "measure/compile/cubin.h"
#include "verify/compiler_log.h"
#include "verify/kernel_names.h"

namespace kernfit {
namespace {

using Kind = KernelFile::Kind;

bool is_tegra(std::int64_t arch) {
  return arch == 53 || arch == 62 || arch == 72 || arch == 87 || arch == 110;
}

/// A cubin runs on later minor versions of its own major one, but a Jetson's and a desktop's never mix.
bool runs_on(std::int64_t built, std::int64_t arch) {
  return built == arch || (built / 10 == arch / 10 && built < arch && !is_tegra(built) && !is_tegra(arch));
}

class FileVerifier {
 public:
  FileVerifier(const KernelFile& file, const LaunchRequest& request, const Target& target,
               Compilers& compilers)
      : file_(file),
        request_(request),
        verification_{.target = target, .kernel = request.kernel},
        builder_(file, compilers, verification_) {}

  Verification run() && {
    verification_.launch = {.grid = request_.grid.value_or(Dim3{1, 1, 1}),
                            .block = request_.block.value_or(Dim3{1, 1, 1}),
                            .dynamic_shared = request_.dynamic_shared};
    if (!request_.grid) verification_.unchecked.emplace_back("the grid's size and binds: there is no --grid");
    if (file_.kind == Kind::Cubin) {
      take_cubin();
    } else if (file_.kind == Kind::Cuda || ptx_suits_target()) {
      compile();
    }
    if (verification_.resources) {
      check_compiled(*verification_.resources);
    } else {
      check_geometry(verification_.launch, target(), verification_.findings);
      check_shared_memory(0, request_.dynamic_shared, target(), verification_.findings);
      verification_.unchecked.emplace_back(
          "registers, static shared memory, stack and binds: there is no cubin for this target");
    }
    for (std::vector<Finding>* findings : {&verification_.findings, &verification_.warnings}) {
      for (Finding& finding : *findings) {
        // Line information spells the path in the compiler's way, not the user's.
        std::error_code ignored;
        if (finding.file.empty() || std::filesystem::equivalent(finding.file, file_.path, ignored))
          finding.file = file_.path;
      }
    }
    return std::move(verification_);
  }

 private:
  [[nodiscard]] const Target& target() const { return verification_.target; }

  void add(std::vector<Finding> findings) {
    std::ranges::move(findings, std::back_inserter(verification_.findings));
  }

  void unsupported(std::string message) {
    add(reject(Verdict::Unsupported, std::move(message),
               fmt::format("compile the source for sm_{}", target().arch))
            .findings);
  }

  [[nodiscard]] CubinContents contents_of(const std::string& cubin) const {
    return blaming(file_.path, [&] { return read_cubin(cubin); });
  }

  void choose(const std::vector<KernelResources>& kernels, const std::string& symbol = "") {
    const auto symbols = mapped(kernels, &KernelResources::name);
    const std::string chosen = symbol.empty() ? choose_kernel(symbols, request_.kernel, file_.path) : symbol;
    verification_.resources = *std::ranges::find(kernels, chosen, &KernelResources::name);
    verification_.kernel = kernel_name(chosen);
  }

  void take_cubin() {
    const CubinContents contents = contents_of(file_.content);
    choose(contents.kernels);
    if (!runs_on(contents.arch, target().arch)) {
      unsupported(fmt::format("the cubin is for sm_{}, and {} is sm_{}", contents.arch, target().name,
                              target().arch));
    }
    verification_.unchecked.emplace_back(
        "binds, host-side access and spills: a cubin does not show them; give the source or the PTX");
    if (!contents.linked)
      verification_.unchecked.emplace_back("what linking adds: this cubin is relocatable");
    accepted_static_shared_ = contents.linked;
  }

  bool ptx_suits_target() {
    const std::string name = PtxModule(file_.content).target();
    const std::string_view suffixed = between(name, "_", ",");
    const std::string_view digits = suffixed.substr(0, suffixed.find_first_not_of("0123456789"));
    const std::int64_t arch = parse_integer(digits).value_or(0);
    const bool same_family = suffixed.ends_with('f') && arch / 10 == target().arch / 10;
    if (arch == target().arch || (arch < target().arch && (digits == suffixed || same_family))) return true;
    unsupported(
        fmt::format("the PTX is for {}, and {} is sm_{}", printable(name), target().name, target().arch));
    return false;
  }

  /// Nothing for a hang or a crash, which is then a finding.
  std::optional<CompilerOutput> ended(Outcome<CompilerOutput> outcome) {
    if (auto* output = std::get_if<CompilerOutput>(&outcome)) return std::move(*output);
    add(std::get<Rejection>(std::move(outcome)).findings);
    return std::nullopt;
  }

  /// Builds again if the request names a template instance that the file does not make itself. Gives its
  /// symbol.
  std::string instantiate(std::optional<CompilerOutput>& output) {
    if (!output || output->ptx.empty() || file_.kind != Kind::Cuda || !is_template_instance(request_.kernel))
      return "";
    const std::vector<std::string> before = PtxModule(output->ptx).kernel_names();
    if (!match_kernels(before, request_.kernel).empty()) return "";
    output = ended(builder_.build(request_.kernel));
    if (!output) return "";
    if (output->ptx.empty())
      throw input_error("{} has no kernel '{}': {}", file_.path, request_.kernel,
                        errors_in(output->log, ptx_, "", target()).front().message);
    // The demangler may spell the arguments in another way than the user did.
    std::vector<std::string> added = PtxModule(output->ptx).kernel_names();
    std::erase_if(added, [&](const std::string& symbol) { return std::ranges::count(before, symbol) > 0; });
    return added.size() == 1 ? added.front() : "";
  }

  void compile() {
    std::optional<CompilerOutput> output = ended(builder_.build(""));
    const std::string instance = instantiate(output);
    const auto oversized = output ? oversized_shared_in(output->log) : std::map<std::string, std::int64_t>();
    if (!oversized.empty()) output = ended(builder_.rebuild({.relocatable = true}));
    if (!output) return;
    ptx_ = PtxModule(output->ptx);
    if (!output->compiled) {
      add(errors_in(output->log, ptx_, file_.kind == Kind::Ptx ? file_.path : "", target()));
      for (Finding& finding : verification_.findings) explain_failure(finding);
      return;
    }
    choose(contents_of(output->cubin).kernels, instance);
    if (!verification_.resources) return;
    if (oversized.empty()) verification_.cubin = output->cubin;
    KernelResources& kernel = *verification_.resources;
    verification_.spill_bytes = spill_bytes_in(output->log, kernel.name);
    accepted_static_shared_ = oversized.empty();
    for (const auto& [symbol, bytes] : oversized) note_oversized(symbol, bytes, kernel);
    check_doubtful_calls(output->log, kernel.name);
    if (file_.kind == Kind::Ptx)
      verification_.unchecked.emplace_back("host-side access: PTX does not show it; give the source");
  }

  void note_oversized(const std::string& symbol, std::int64_t bytes, KernelResources& kernel) {
    // A relocatable cubin leaves out shared variables of file scope, which the assembler did count.
    if (symbol == kernel.name) {
      kernel.static_shared = bytes;
      return;
    }
    verification_.warnings.push_back(overflow(
        Resource::SharedMemory, bytes, target().default_shared,
        fmt::format(
            "the file does not assemble as it is: its kernel {} declares {} bytes of static shared memory",
            kernel_name(symbol), bytes),
        "verify that kernel too"));
  }

  void check_doubtful_calls(const std::string& log, const std::string& symbol) {
    const std::vector<DoubtfulCall> calls = doubtful_calls_in(log);
    const std::optional<CompilerOutput> plain =
        calls.empty() ? std::nullopt : ended(builder_.rebuild({.unoptimised = true}));
    if (!plain) return;
    const PtxKernel reach = PtxModule(plain->ptx).kernel(symbol);
    for (const DoubtfulCall& call : calls) {
      const auto is_caller = [&](const std::string& name) {
        return name.starts_with("_Z") && bare_name(name) == bare_name(call.caller);
      };
      if (std::ranges::any_of(reach.symbols, is_caller) ||
          reach.lines.contains({call.finding.file, call.finding.line}))
        add({call.finding});
    }
  }

  /// A name that this architecture lacks is no typo if the newest one has it.
  void explain_failure(Finding& finding) {
    if (finding.resource == Resource::ConstantMemory)
      blame_variable(finding, ".const", "__constant__", nullptr);
    if (finding.verdict != Verdict::CompileError || !contains(finding.message, "is undefined") ||
        !compiles_for_newer())
      return;
    finding.verdict = Verdict::Unsupported;
    finding.message += fmt::format(" for sm_{}, though it exists for later architectures", target().arch);
    finding.fix = "put this behind a test of __CUDA_ARCH__, with another way for this board";
  }

  bool compiles_for_newer() {
    if (!newer_compiles_)
      newer_compiles_ = target().arch < kReferenceArch && builder_.compiles_for(kReferenceArch);
    return *newer_compiles_;
  }

  /// Names the largest variable of a state space, and the line of the source that declares it.
  void blame_variable(Finding& finding, const std::string& space, std::string_view keyword,
                      const PtxKernel* user) const {
    for (const PtxModule::Variable& variable : ptx_.variables(space)) {
      if (variable.bytes <= 1 || (user != nullptr && !user->symbols.contains(variable.name))) continue;
      finding.subject = bare_name(variable.name);
      finding.message +=
          fmt::format("; the largest is '{}', of {} bytes", printable(finding.subject), variable.bytes);
      const bool from_ptx = file_.kind == Kind::Ptx;
      // The declaration in this kernel if there is one, else the last before it.
      const int start = user != nullptr && !from_ptx ? user->start.line : 0;
      int number = 0;
      for (const std::string_view line : split(file_.content, '\n')) {
        ++number;
        if (!contains(line, from_ptx ? space : keyword) ||
            !contains(line, (from_ptx ? variable.name : finding.subject) + "["))
          continue;
        finding.file = file_.path;
        finding.line = number;
        if (number >= start) break;
      }
      return;
    }
  }

  void price_launch_bound(Finding& finding, const KernelResources& kernel) {
    const std::int64_t threads = product(verification_.launch.block);
    // A bound that the kernel already has would override the cap.
    if (file_.kind == Kind::Cubin || threads > target().threads_per_block || kernel.launch_bound ||
        kernel.required_block)
      return;
    const Outcome<CompilerOutput> capped =
        builder_.rebuild({!accepted_static_shared_, register_budget(target(), threads, 1)});
    const auto* output = std::get_if<CompilerOutput>(&capped);
    if (const auto spilled = output != nullptr ? spill_bytes_in(output->log, kernel.name) : std::nullopt) {
      finding.fix +=
          *spilled == 0 ? " and spills nothing" : fmt::format(" and spills {} bytes a thread", *spilled);
    }
  }

  void settle_launch(const KernelResources& kernel) {
    if (!request_.block && !kernel.required_block)
      throw InputError("--block is required, since the kernel does not fix its own");
    verification_.launch.block = request_.block.value_or(kernel.required_block.value_or(Dim3{}));
    if (!request_.grid && kernel.cluster) verification_.launch.grid = *kernel.cluster;
  }

  void check_compiled(const KernelResources& kernel) {
    settle_launch(kernel);
    const PtxKernel code = ptx_.kernel(kernel.name);
    // An assembler for sm_90a and its like accepts more static shared memory than the usual limit.
    Target limits = target();
    if (accepted_static_shared_ && limits.arch >= 90) limits.default_shared = limits.shared_per_block;
    for (Finding& finding : check_launch(verification_.launch, kernel, limits)) {
      finding.file = code.start.file;
      finding.line = code.start.line;
      if (finding.resource == Resource::Registers) price_launch_bound(finding, kernel);
      if (finding.resource == Resource::SharedMemory && kernel.static_shared > request_.dynamic_shared)
        blame_variable(finding, ".shared", "__shared__", &code);
      add({std::move(finding)});
    }
    warn_of_opt_in(kernel);
    if (file_.kind == Kind::Cubin) return;
    Launch stated = verification_.launch;
    if (!request_.grid) stated.grid = {1, 1, 1};
    check_unread_axes(code, stated, verification_);
    if (code.calls_unknown_code || code.recursive)
      verification_.unchecked.emplace_back(
          "the whole stack: recursion and calls through pointers add to it at run time");
  }

  void warn_of_opt_in(const KernelResources& kernel) {
    const std::int64_t total = saturating_add(kernel.static_shared, request_.dynamic_shared);
    if (request_.dynamic_shared == 0 || total <= target().default_shared || total > target().shared_per_block)
      return;
    verification_.warnings.push_back(overflow(
        Resource::SharedMemory, total, target().default_shared,
        fmt::format("{} bytes of shared memory fit only after opting in; without that, the launch fails with "
                    "'invalid argument'",
                    total),
        fmt::format(
            "call cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {}) first",
            request_.dynamic_shared)));
  }

  static constexpr std::int64_t kReferenceArch = 90;

  const KernelFile& file_;
  const LaunchRequest& request_;
  Verification verification_;
  FileBuilder builder_;
  PtxModule ptx_{""};
  bool accepted_static_shared_ = false;
  std::optional<bool> newer_compiles_;
};

}  // namespace

Verification verify_file(const KernelFile& file, const LaunchRequest& request, const Target& target,
                         Compilers& compilers) {
  return FileVerifier(file, request, target, compilers).run();
}

}  // namespace kernfit
