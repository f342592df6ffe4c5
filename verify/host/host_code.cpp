#include "verify/host/host_code.h"

#include <algorithm>

#include "core/files.h"
#include "core/text.h"
#include "verify/host/interpreter.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;
using host::Node;

/// Clang ignores the attribute behind `__managed__`, and refuses clusters when it parses for the host.
constexpr std::string_view kPrelude = R"(#undef __managed__
#define __managed__ __attribute__((device, annotate("managed")))
#undef __cluster_dims__
#define __cluster_dims__(...)
)";

std::vector<std::string> clang_arguments(const KernelFile& file, const Toolchain& nvcc,
                                         const fs::path& scratch) {
  write_file(scratch / "prelude.h", kPrelude);
  // Clang includes this unasked, and a toolkit from pip lacks it.
  write_file(scratch / "curand_mtgp32_kernel.h", "");
  const fs::path toolkit = fs::canonical(nvcc.path).parent_path().parent_path();
  std::vector<std::string> arguments = {"-xcuda",
                                        "--cuda-host-only",
                                        "-nocudalib",
                                        "--cuda-path=" + toolkit.string(),
                                        "-std=c++17",
                                        "-Wno-everything",
                                        "-resource-dir=" + host::TranslationUnit::resource_folder(),
                                        "-isystem" + (toolkit / "include").string(),
                                        "-isystem" + (toolkit / "include/cccl").string(),
                                        "-idirafter" + scratch.string(),
                                        "-include" + (scratch / "prelude.h").string(),
                                        fmt::format("-D__CUDACC_VER_MAJOR__={}", nvcc.version / 1000),
                                        fmt::format("-D__CUDACC_VER_MINOR__={}", nvcc.version % 1000 / 10)};
  std::ranges::copy(file.flags.preprocessor, std::back_inserter(arguments));
  return arguments;
}

/// What one pass over the user's own declarations finds.
struct Survey {
  /// The host functions that no other calls by name, `main` first.
  std::vector<Node> entries;
  host::Excuses excuses;
};

Survey survey(const Node& root) {
  Survey found;
  std::set<std::uintptr_t> called;
  std::vector<Node> pending = root.children();
  std::erase_if(pending, std::mem_fn(&Node::in_system_header));
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    const CXCursorKind kind = node.kind();
    if (kind == CXCursor_CallExpr && !node.referenced().is_virtual()) called.insert(node.referenced().id());
    if (kind == CXCursor_DeclRefExpr || kind == CXCursor_OverloadedDeclRef) {
      const std::string name = node.name();
      if (name.ends_with("FuncSetAttribute") || name.ends_with("KernelSetAttribute"))
        found.excuses.opt_ins.insert(node.where());
      if (contains(name, "HostRegister") && name.starts_with("cu") &&
          node.referenced().kind() != CXCursor_EnumConstantDecl)
        found.excuses.registrations.insert(node.where());
    }
    const bool on_device = node.is_function() && (node.has_child(CXCursor_CUDAGlobalAttr) ||
                                                  node.has_child(CXCursor_CUDADeviceAttr));
    const CXCursorKind scope = node.is_function() ? node.parent().kind() : CXCursor_ClassTemplate;
    if (scope != CXCursor_ClassTemplate && scope != CXCursor_ClassTemplatePartialSpecialization &&
        !on_device && node.has_child(CXCursor_CompoundStmt) && node.in_main_file())
      found.entries.push_back(node);
    std::ranges::copy(node.children(), std::back_inserter(pending));
  }
  std::erase_if(found.entries, [&](const Node& function) { return called.contains(function.id()); });
  std::ranges::stable_sort(found.entries, {}, [](const Node& function) {
    return std::pair(function.name() != "main", function.where());
  });
  return found;
}

}  // namespace

std::vector<HostCode> read_host_code(const KernelFile& file, const Toolchain& nvcc,
                                     const std::vector<Target>& targets) {
  const auto unread = [&](std::string_view reason) {
    return std::vector(
        targets.size(),
        HostCode{.unchecked = {fmt::format("the host code, with its launches and pointers: {}", reason)}});
  };
  const TemporaryFolder scratch;
  try {
    const host::TranslationUnit unit(file.path, file.content, clang_arguments(file, nvcc, scratch.path()));
    // Clang leaves out what it cannot parse, and that may be the opt-in or the copy.
    if (const std::string error = unit.first_error(); !error.empty())
      return unread("Clang cannot parse it: " + printable(error));
    const Survey found = survey(unit.root());
    return mapped(targets, [&](const Target& target) {
      host::Observations observations(found.excuses);
      host::Interpreter interpreter(target, observations);
      for (const Node& function : found.entries) interpreter.run(function);
      return std::move(observations).finish();
    });
  } catch (const EnvironmentError& error) {
    return unread(error.what());
  }
}

}  // namespace kernfit
