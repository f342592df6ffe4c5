#include "verify/host/host_code.h"

#include <algorithm>

#include "core/embedded.h"
#include "core/files.h"
#include "core/text.h"
#include "verify/host/interpreter.h"

namespace kernfit {

EmbeddedFiles clang_headers();

namespace {

namespace fs = std::filesystem;
using host::Node;

std::vector<std::string> clang_arguments(const KernelFile& file, const Toolchain& nvcc,
                                         const fs::path& scratch) {
  for (const EmbeddedFile& header : clang_headers())
    write_file(scratch / fs::path(header.path).filename().replace_extension(".h"), header.text);
  // Clang includes this unasked, and a toolkit from pip lacks it.
  write_file(scratch / "curand_mtgp32_kernel.h", "");
  const fs::path toolkit = fs::canonical(nvcc.path).parent_path().parent_path();
  std::vector<std::string> arguments = {"-xcuda",
                                        "--cuda-host-only",
                                        "-nocudalib",
                                        "--cuda-path=" + toolkit.string(),
                                        "-std=c++17",
                                        "-Wno-everything",
                                        "-ferror-limit=0",
                                        "-resource-dir=" + host::TranslationUnit::resource_folder(),
                                        "-isystem" + (toolkit / "include").string(),
                                        "-isystem" + (toolkit / "include/cccl").string(),
                                        "-idirafter" + scratch.string(),
                                        "-include" + (scratch / "like_nvcc.h").string(),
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
  /// As Interpreter takes them.
  std::map<std::uintptr_t, int> writes;
  /// The first and last lines of the functions that only the device runs.
  std::vector<std::pair<SourceLine, SourceLine>> device_code;
};

void note_excuse(const Node& reference, host::Excuses& excuses) {
  const std::string name = reference.name();
  if (name.ends_with("FuncSetAttribute") || name.ends_with("KernelSetAttribute"))
    excuses.opt_ins.insert(reference.where());
  if (name.starts_with("cu") && contains(name, "HostRegister") &&
      reference.referenced().kind() != CXCursor_EnumConstantDecl)
    excuses.registrations.insert(reference.where());
}

void note_function(const Node& function, Survey& found) {
  if (function.has_child(CXCursor_CUDAGlobalAttr) || function.has_child(CXCursor_CUDADeviceAttr)) {
    if (!function.has_child(CXCursor_CUDAHostAttr))
      found.device_code.emplace_back(function.where(), function.end());
    return;
  }
  // A template is followed where it is used.
  const CXCursorKind scope = function.parent().kind();
  if (function.is_function() && scope != CXCursor_ClassTemplate &&
      scope != CXCursor_ClassTemplatePartialSpecialization && function.has_child(CXCursor_CompoundStmt) &&
      function.in_main_file())
    found.entries.push_back(function);
}

/// A variable that is only read stands under an implied cast. A header's declaration lets other files write
/// it.
void note_writes(const Node& parent, const std::vector<Node>& children, Survey& found) {
  if (parent.kind() == CXCursor_VarDecl && !parent.in_main_file()) found.writes[parent.id()] += 2;
  for (const Node& child : children) {
    if (child.kind() == CXCursor_DeclRefExpr && parent.kind() != CXCursor_UnexposedExpr)
      ++found.writes[child.referenced().id()];
  }
}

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
    if (kind == CXCursor_DeclRefExpr || kind == CXCursor_OverloadedDeclRef) note_excuse(node, found.excuses);
    if (node.is_function() || kind == CXCursor_FunctionTemplate) note_function(node, found);
    const std::vector<Node> children = node.children();
    note_writes(node, children, found);
    std::ranges::copy(children, std::back_inserter(pending));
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
    const Survey found = survey(unit.root());
    // Clang leaves out what it cannot parse, and in host code that may be the opt-in or the copy.
    for (const auto& error : unit.errors()) {
      const auto holds_it = [&](const auto& lines) {
        return lines.first <= error.where && error.where <= lines.second;
      };
      if (error.is_fatal || std::ranges::none_of(found.device_code, holds_it))
        return unread(fmt::format("Clang cannot parse {}:{}: {}", printable(error.where.file),
                                  error.where.line, printable(error.text)));
    }
    return mapped(targets, [&](const Target& target) {
      host::Observations observations(found.excuses);
      host::Interpreter interpreter(target, found.writes, observations);
      for (const Node& function : found.entries) interpreter.run(function);
      return std::move(observations).finish();
    });
  } catch (const EnvironmentError& error) {
    return unread(error.what());
  }
}

}  // namespace kernfit
