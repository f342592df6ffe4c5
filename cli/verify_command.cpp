
#include <algorithm>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/files.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "core/typing.h"
#include "verify/verify_file.h"

namespace kernfit::cli {
namespace {

constexpr std::int64_t kLargestNumber = std::int64_t{1} << 40;

std::vector<Target> targets_of(const Arguments& arguments) {
  std::vector<Target> targets;
  for (const std::string& list : arguments.all("target")) {
    for (const std::string_view name : split(list, ',')) {
      if (!name.empty()) targets.push_back(find_target(name));
    }
  }
  if (targets.empty()) throw InputError("--target is required; 'kernfit targets' lists the boards");
  return targets;
}

std::optional<Dim3> dims_of(const Arguments& arguments, const std::string& flag) {
  if (!arguments.has(flag)) return std::nullopt;
  const std::vector<std::int64_t> sizes = parse_sizes(arguments.required(flag));
  Dim3 dims = {1, 1, 1};
  if (sizes.size() > dims.size() || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > kLargestNumber)
    throw input_error("--{} takes X, X,Y or X,Y,Z, each 1 or more, not '{}'", flag,
                      printable(arguments.required(flag)));
  std::ranges::copy(sizes, dims.begin());
  return dims;
}

std::vector<std::string> source_options(const Arguments& arguments) {
  std::vector<std::string> options;
  for (const std::string& definition : arguments.all("define")) {
    const std::string_view name = trim(std::string_view(definition).substr(0, definition.find('=')));
    if (name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") !=
            std::string_view::npos ||
        definition.find_first_of("\r\n") != std::string::npos)
      throw input_error("-D takes NAME or NAME=VALUE on one line, not '{}'", printable(definition));
    options.push_back(
        fmt::format("-D{}={}", name, contains(definition, "=") ? trim(between(definition, "=", "\n")) : "1"));
  }
  for (const std::string& folder : arguments.all("include")) {
    if (!std::filesystem::is_directory(folder)) throw input_error("-I: {} is no folder", printable(folder));
    options.push_back("-I" + folder);
  }
  if (arguments.has("std")) {
    const std::string standard = lower_case(trim(arguments.required("std")));
    if (standard != "c++11" && standard != "c++14" && standard != "c++17" && standard != "c++20") {
      throw InputError("--std takes c++11, c++14, c++17 or c++20");
    }
    options.push_back("--std=" + standard);
  }
  return options;
}

using Verifier = std::function<Verification(const Target&, Compilers&)>;

Verifier schedule_verifier(const Arguments& arguments) {
  for (const char* flag : {"kernel", "block", "grid", "shared", "define", "include", "std"}) {
    if (arguments.has(flag))
      throw input_error("--{} is for kernel files; a schedule gives its own launch", flag);
  }
  const OperationPtr operation = parse_workload(arguments.positional().front());
  const std::string path = arguments.required("schedule");
  return [operation, schedule = parse_schedule(read_text_file(path), path)](const Target& target,
                                                                            Compilers& compilers) {
    return verify_schedule(*operation, schedule, target, compilers);
  };
}

Verifier file_verifier(const Arguments& arguments) {
  const std::string& path = arguments.positional().front();
  if (kind_of_work(path) == WorkKind::Workload) {
    throw InputError("a workload is verified with --schedule FILE; 'kernfit show' prints one to start from");
  }
  const LaunchRequest request{arguments.text("kernel").value_or(""), dims_of(arguments, "block"),
                              dims_of(arguments, "grid"),
                              arguments.integer("shared", 0, kLargestNumber).value_or(0)};
  KernelFile file = KernelFile::read(path);
  file.options = source_options(arguments);
  if (!file.options.empty() && file.kind != KernelFile::Kind::Cuda)
    throw input_error("-D, -I and --std are for CUDA source, and {} is already compiled", path);
  return std::bind_front(verify_file, std::move(file), request);
}

ExitCode run(const Arguments& arguments) {
  if (arguments.positional().size() != 1) {
    throw InputError("verify takes one .cu, .ptx or .cubin file, or one workload with --schedule");
  }
  const std::vector<Target> targets = targets_of(arguments);
  Compilers compilers(toolchain_search(arguments), compile_limit(arguments));
  const Verifier verify = arguments.has("schedule") ? schedule_verifier(arguments) : file_verifier(arguments);
  const auto results = mapped(targets, [&](const Target& target) { return verify(target, compilers); });
  arguments.has("json") ? print_json(JsonObject{{"results", array_of(results, verification_json)}})
                        : print_verifications(results);
  return std::ranges::all_of(results, [](auto& result) { return result.findings.empty(); }) ? kDone
                                                                                            : kRejected;
}

}  // namespace

Subcommand verify_command() {
  return {"verify",
          "FILE|WORKLOAD --target NAME[,NAME...]",
          "say whether a kernel or a schedule launches on each board, and if not, why",
          {{"target", "NAMES", "boards, architectures or TOML files, separated by commas", true},
           {"kernel", "NAME", "which of the file's kernels, such as scale or 'ns::scale<float, 4>'"},
           {"block", "X[,Y,Z]", "threads in a block"},
           {"grid", "X[,Y,Z]", "blocks in the grid"},
           {"shared", "BYTES", "dynamic shared memory"},
           {"define,D", "NAME=VALUE", "a macro for the source; may be repeated", true},
           {"include,I", "DIR", "a folder of headers; may be repeated", true},
           {"std", "DIALECT", "such as c++20 (default c++17)"},
           {"schedule", "FILE", "verify this schedule of the workload"},
           nvrtc_flag(),
           compile_timeout_flag()},
          run};
}

}  // namespace kernfit::cli
