#include "verify/compiled_file.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/text.h"
#include "kernels/verify/launch_limits.h"
#include "measure/compile/cubin.h"
#include "verify/binds.h"
#include "verify/compiler_log.h"
#include "verify/kernel_names.h"

namespace kernfit {
namespace {

using Kind = KernelFile::Kind;

/// What a source that fails for a board, or gives it nothing to do, is compared with.
const std::array<CodeTarget, 3> kReferenceArchs = {CodeTarget{90, "a"}, {100, "a"}, {120, "a"}};

enum class Body { Works, IsEmpty, Traps };

Body body_of(const std::vector<PtxStatement>& code) {
  for (const PtxStatement& statement : code) {
    if (!statement.predicate.empty()) return Body::Works;
    if (statement.is({"trap"}) || std::ranges::count(statement.sources, "__assertfail") > 0)
      return Body::Traps;
  }
  const auto does_nothing = [](const PtxStatement& statement) { return statement.is({"", "ret", "exit"}); };
  return std::ranges::all_of(code, does_nothing) ? Body::IsEmpty : Body::Works;
}

/// A cooperative launch puts the address of the grid's barrier into these registers.
bool synchronises_grid(const PtxKernel& code) {
  return code.special_registers.contains("%envreg1") && code.special_registers.contains("%envreg2") &&
         std::ranges::any_of(code.instructions,
                             [](const auto& entry) { return entry.first.starts_with("atom."); });
}

void check_stack_bound(const PtxKernel& code, Verification& result) {
  constexpr std::int64_t kDefaultStack = 1024;
  const auto allocates = std::ranges::find_if(
      code.instructions, [](const auto& entry) { return entry.first.starts_with("alloca"); });
  if (!code.recursive.empty() || allocates != code.instructions.end()) {
    const std::string cause = code.recursive.empty()
                                  ? "it calls alloca"
                                  : fmt::format("'{}' calls itself", printable(kernel_name(code.recursive)));
    result.warnings.push_back(overflow(
        Resource::Stack, 0, kDefaultStack,
        fmt::format(
            "the kernel's stack has no bound, since {}; a thread gets {} bytes unless the host asks for more",
            cause, kDefaultStack),
        "call cudaDeviceSetLimit(cudaLimitStackSize, bytes) with enough for the deepest call, or use a "
        "loop"));
  }
  if (code.calls_unknown_code || !code.recursive.empty())
    result.unchecked.emplace_back(
        "the whole stack: recursion and calls through pointers add to it at run time");
}

}  // namespace

CompiledFile::CompiledFile(const KernelFile& file, const std::string& kernel, const Target& target,
                           Compilers& compilers)
    : file_(file),
      common_{.target = target, .kernel = kernel, .file = file.path},
      builder_(file, compilers, common_) {
  if (file.kind == Kind::Ptx) ptx_ = PtxModule(file.content);
  if (!refusal(target)) compile(kernel);
  if (file.kind == Kind::Ptx)
    common_.unchecked.emplace_back("host-side access: PTX does not show it; give the source");
  if (file.flags.relocatable) common_.unchecked.emplace_back("what linking adds: the code is relocatable");
  if (!file.flags.unknown.empty())
    common_.unchecked.push_back("the effect of flags that kernfit does not know: " +
                                printable(joined(file.flags.unknown, " ")));
}

/// Why the board's driver would not load the file, or what its build makes of it.
std::optional<Finding> CompiledFile::refusal(const Target& target) const {
  if (file_.kind == Kind::Cuda) {
    const std::vector<CodeTarget> codes = mapped(file_.flags.gencodes, &Gencode::code);
    return codes.empty() || choose_image(codes, target.arch) ? std::nullopt
                                                             : std::optional(no_image(codes, target));
  }
  CodeTarget code = CodeTarget::parse(ptx_.target()).value_or(CodeTarget());
  code.is_ptx = true;
  if (code.runs_on(target.arch)) return ptx_too_new(ptx_.version(), target);
  return Finding{.verdict = Verdict::Unsupported,
                 .message = fmt::format("the PTX is for {}, and {} is sm_{}", printable(ptx_.target()),
                                        target.name, target.arch),
                 .fix = fmt::format("compile the source for sm_{}", target.arch)};
}

/// A hang or a crash becomes a finding.
void CompiledFile::take(Outcome<CompilerOutput> outcome) {
  output_ = {};
  if (auto* output = std::get_if<CompilerOutput>(&outcome)) output_ = std::move(*output);
  if (auto* rejection = std::get_if<Rejection>(&outcome)) common_.findings = std::move(rejection->findings);
  ptx_ = PtxModule(output_.ptx);
}

/// Builds again if the user names a template instance that the file does not make itself.
void CompiledFile::instantiate(const std::string& kernel) {
  const std::vector<std::string> before = ptx_.kernel_names();
  if (output_.ptx.empty() || file_.kind != Kind::Cuda || !is_template_instance(kernel) ||
      !match_kernels(before, kernel).empty())
    return;
  take(builder_.build(kernel));
  if (output_.ptx.empty() && common_.findings.empty())
    throw input_error("{} has no kernel '{}': {}", file_.path, kernel,
                      errors_in(output_.log, ptx_, "", common_.target).front().message);
  // The demangler may spell the arguments in another way than the user did.
  std::vector<std::string> added = ptx_.kernel_names();
  std::erase_if(added, [&](const std::string& symbol) { return std::ranges::count(before, symbol) > 0; });
  if (added.size() == 1) instance_ = added.front();
}

void CompiledFile::compile(const std::string& kernel) {
  take(builder_.build(""));
  instantiate(kernel);
  oversized_ = oversized_shared_in(output_.log);
  if (!oversized_.empty()) take(builder_.rebuild({.relocatable = true}));
  if (output_.compiled) kernels_ = blaming(file_.path, [&] { return read_cubin(output_.cubin).kernels; });
}

std::optional<Verification> CompiledFile::failure(const Target& target) {
  if (output_.compiled) return std::nullopt;
  Verification result = common_;
  result.target = target;
  if (const auto refused = refusal(target)) result.findings = {*refused};
  if (result.findings.empty()) {
    result.findings = errors_in(output_.log, ptx_, file_.kind == Kind::Ptx ? file_.path : "", target);
    for (Finding& finding : result.findings) explain_failure(finding);
  }
  return result;
}

const PtxModule& CompiledFile::ptx_for(const CodeTarget& code) {
  if (!other_ptx_.contains(code)) other_ptx_.emplace(code, builder_.ptx_for(code));
  return other_ptx_.at(code);
}

/// A name or a type that this architecture lacks is no mistake if a later one has it.
void CompiledFile::explain_failure(Finding& finding) {
  if (finding.resource == Resource::ConstantMemory)
    blame_variable(finding, ".const", "__constant__", nullptr);
  if (finding.verdict != Verdict::CompileError || !output_.ptx.empty() || file_.kind != Kind::Cuda) return;
  const auto compiles = [&](const CodeTarget& code) {
    return code.arch >= common_.target.arch && ptx_for(code).version() > 0;
  };
  if (std::ranges::none_of(kReferenceArchs, compiles)) return;
  finding.verdict = Verdict::Unsupported;
  finding.message +=
      fmt::format(" for {}, though it exists for later architectures",
                  common_.image.empty() ? fmt::format("sm_{}", common_.target.arch) : common_.image);
  finding.fix = "put this behind a test of __CUDA_ARCH__, with another way for this board";
}

std::vector<std::string> CompiledFile::symbols() const { return mapped(kernels_, &KernelResources::name); }

Verification CompiledFile::check(const std::string& symbol, const KnownLaunch& launch, const Target& target) {
  Verification result = common_.of_kernel(symbol);
  result.target = target;
  KernelResources kernel = *std::ranges::find(kernels_, symbol, &KernelResources::name);
  // A relocatable cubin leaves out shared variables of file scope, which the assembler did count.
  if (oversized_.contains(symbol)) kernel.static_shared = oversized_.at(symbol);
  result.resources = kernel;
  result.spill_bytes = spill_bytes_in(output_.log, symbol);
  const PtxKernel code = ptx_.kernel(symbol);
  check_doubtful_calls(result);
  check_known_launch(
      launch,
      {oversized_.empty() && !file_.flags.relocatable, code.uses_dynamic_shared, synchronises_grid(code)},
      result);
  for (Finding& finding : result.findings) {
    if (finding.resource == Resource::Registers) price_launch_bound(finding, kernel, result);
    if (finding.resource == Resource::SharedMemory && kernel.static_shared > result.launch.dynamic_shared)
      blame_variable(finding, ".shared", "__shared__", &code);
  }
  result.blame(launch.where.line > 0 ? launch.where : code.start);
  check_oversized(result);
  check_stack_bound(code, result);
  check_body(launch, code, result);
  result.blame(code.start);
  return result;
}

void CompiledFile::check_oversized(Verification& result) const {
  for (const auto& [symbol, bytes] : oversized_) {
    if (symbol == result.symbol) continue;
    result.warnings.push_back(overflow(
        Resource::SharedMemory, bytes, result.target.default_shared,
        fmt::format(
            "the file does not assemble as it is: its kernel {} declares {} bytes of static shared memory",
            kernel_name(symbol), bytes),
        "verify that kernel too"));
    result.warnings.back().file = file_.path;
  }
}

void CompiledFile::check_doubtful_calls(Verification& result) {
  const std::vector<DoubtfulCall> calls = doubtful_calls_in(output_.log);
  if (calls.empty()) return;
  const Outcome<CompilerOutput> plain = builder_.rebuild({.unoptimised = true, .only_ptx = true});
  if (const auto* rejection = std::get_if<Rejection>(&plain)) {
    result.findings = rejection->findings;
    return;
  }
  const PtxKernel reach = PtxModule(std::get<CompilerOutput>(plain).ptx).kernel(result.symbol);
  for (const DoubtfulCall& call : calls) {
    const auto is_caller = [&](const std::string& name) {
      return name.starts_with("_Z") && bare_name(name) == bare_name(call.caller);
    };
    if (std::ranges::any_of(reach.symbols, is_caller) ||
        reach.lines.contains({call.finding.file, call.finding.line}))
      result.findings.push_back(call.finding);
  }
}

void CompiledFile::check_body(const KnownLaunch& launch, const PtxKernel& code, Verification& result) {
  const Body body = body_of(ptx_.statements(result.symbol));
  const auto works_for = [&](const CodeTarget& other) {
    return body_of(ptx_for(other).statements(result.symbol)) == Body::Works;
  };
  if (body == Body::Works) return check_binds(ptx_, code, launch, result);
  if (file_.kind != Kind::Cuda || std::ranges::none_of(kReferenceArchs, works_for)) return;
  const bool is_launched = launch.where.line > 0 ? !launch.guarded : launch.block[0].has_value();
  (is_launched && body == Body::Traps ? result.findings : result.warnings)
      .push_back(
          {.verdict = Verdict::Unsupported,
           .message =
               fmt::format("the kernel's body is compiled out for {}, so that it {}",
                           common_.image.empty() ? fmt::format("sm_{}", result.target.arch) : common_.image,
                           body == Body::Traps ? "only traps" : "does nothing"),
           .fix =
               "give this board another way, or launch the kernel only on the boards that it has code for"});
}

void CompiledFile::price_launch_bound(Finding& finding, const KernelResources& kernel,
                                      const Verification& result) {
  const std::int64_t threads = product(result.launch.block);
  // A bound that the kernel already has would override the cap.
  if (threads > result.target.threads_per_block || kernel.launch_bound || kernel.required_block) return;
  const Outcome<CompilerOutput> capped =
      builder_.rebuild({!oversized_.empty(), register_budget(result.target, threads, 1)});
  const auto* output = std::get_if<CompilerOutput>(&capped);
  if (const auto spilled = output != nullptr ? spill_bytes_in(output->log, kernel.name) : std::nullopt)
    finding.fix +=
        *spilled == 0 ? " and spills nothing" : fmt::format(" and spills {} bytes a thread", *spilled);
}

/// Names the largest variable of a state space, and the line of the source that declares it.
void CompiledFile::blame_variable(Finding& finding, const std::string& space, std::string_view keyword,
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

}  // namespace kernfit
