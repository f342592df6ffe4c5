
#include <algorithm>

#include "cli/command.h"
#include "cli/overwriting.h"
#include "cli/sarif.h"
#include "cli/shared_flags.h"
#include "cli/verify_output.h"
#include "cli/work.h"
#include "core/files.h"
#include "core/text.h"
#include "core/typing.h"
#include "measure/compile/compile_pool.h"
#include "verify/verify_paths.h"
#include "verify/verify_schedule.h"

namespace kernfit::cli {
namespace {

constexpr std::int64_t kLargestNumber = std::int64_t{1} << 40;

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
  std::vector<std::string> options = mapped(arguments.all("define"), define_option);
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

std::vector<Verification> verify_workload(const Arguments& arguments, const std::vector<Target>& targets,
                                          Compilers& compilers) {
  if (arguments.positional().size() != 1) throw InputError("--schedule goes with one workload");
  for (const char* flag :
       {"kernel", "block", "grid", "shared", "cooperative", "define", "include", "std", "nvcc-flags"}) {
    if (arguments.has(flag))
      throw input_error("--{} is for kernel files; a schedule gives its own launch", flag);
  }
  const std::string& text = arguments.positional().front();
  const std::optional<RangedWorkload> ranged = RangedWorkload::parse(text);
  const OperationPtr operation = parse_workload(ranged ? ranged->workload_at(ranged->largest()) : text);
  const std::string path = arguments.required("schedule");
  const Schedule schedule = parse_schedule(read_text_file(path), path);
  return mapped(targets, [&](const Target& target) {
    return verify_schedule(*operation, schedule, target, compilers, ranged);
  });
}

std::vector<Verification> verify_files(const Arguments& arguments, const std::vector<Target>& targets,
                                       Compilers& compilers) {
  for (const std::string& path : arguments.positional()) {
    if (kind_of_work(path) == WorkKind::Workload)
      throw InputError(
          "a workload is verified with --schedule FILE; 'kernfit show' prints one to start from");
  }
  const std::vector<std::string> flags = arguments.all("nvcc-flags");
  return verify_paths(
      {.paths = arguments.positional(),
       .targets = targets,
       .launch = {arguments.text("kernel").value_or(""), dims_of(arguments, "block"),
                  dims_of(arguments, "grid"), arguments.integer("shared", 0, kLargestNumber),
                  arguments.has("cooperative")},
       .nvcc_flags = flags.empty() ? std::nullopt : std::optional(typed_nvcc_flags(joined(flags, " "))),
       .preprocessor = source_options(arguments),
       .jobs = static_cast<int>(arguments.integer("jobs", 1, 1024).value_or(available_cores()))},
      compilers);
}

ExitCode run(const Arguments& arguments) {
  if (arguments.positional().empty())
    throw InputError(
        "verify takes sources, binaries, compile_commands.json or folders, or one workload with --schedule");
  const std::vector<Target> targets =
      targets_named(arguments.all("target"), arguments.text("cuda").value_or(""));
  const std::optional<std::string> sarif = arguments.text("sarif");
  if (sarif) require_replaceable(*sarif, {"a SARIF file", kSarifStart});
  Compilers compilers(toolchain_search(arguments), compile_limit(arguments), trimmed_cache());
  const std::vector<Verification> results =
      (arguments.has("schedule") ? verify_workload : verify_files)(arguments, targets, compilers);
  arguments.has("json") ? print_verifications_json(results) : print_verifications(results);
  if (sarif) write_file(*sarif, json_text(sarif_of(results)) + "\n");
  const auto passes = [&](const Verification& result) {
    return result.findings.empty() && (result.warnings.empty() || !arguments.has("warnings-as-errors"));
  };
  return std::ranges::all_of(results, passes) ? kDone : kRejected;
}

}  // namespace

Subcommand verify_command() {
  return {"verify",
          "FILE|FOLDER|WORKLOAD... --target NAME[,NAME...]",
          "say whether kernels or a schedule launch on each board, and if not, why",
          {{"target", "NAMES", "boards, architectures or TOML files, separated by commas", true},
           {"cuda", "RELEASE", "the CUDA release of the boards' driver, such as 12.4"},
           {"kernel", "NAME", "only this kernel, such as scale or 'ns::scale<float, 4>'"},
           {"block", "X[,Y,Z]", "threads in a block, instead of the source's launches"},
           {"grid", "X[,Y,Z]", "blocks in the grid"},
           {"shared", "BYTES", "dynamic shared memory"},
           {"cooperative", "", "the launch is cooperative"},
           {"nvcc-flags", "FLAGS", "how the sources are built, as in --nvcc-flags='-rdc=true -G'", true},
           {"define,D", "NAME=VALUE", "a macro for the source; may be repeated", true},
           {"include,I", "DIR", "a folder of headers; may be repeated", true},
           {"std", "DIALECT", "such as c++20 (default c++17)"},
           {"schedule", "FILE", "verify this schedule of the workload"},
           {"sarif", "FILE", "also write the findings as SARIF"},
           {"warnings-as-errors", "", "exit with 1 for a warning too"},
           {"jobs", "N", "compiles at once (default: one for each core)"},
           nvrtc_flag(),
           compile_timeout_flag()},
          run};
}

}  // namespace kernfit::cli
