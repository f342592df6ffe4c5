#include "verify/verify_paths.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "core/target_catalog.h"
#include "core/text.h"
#include "core/typing.h"
#include "verify/binary/containers.h"
#include "verify/binary/triton.h"
#include "verify/binary/verify_binaries.h"
#include "verify/kernel_names.h"
#include "verify/project/compile_commands.h"
#include "verify/verify_file.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFilesInFolder = 1'000'000;

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case(path.extension().string()) == extension;
}

/// Runs the jobs on several threads. After a failure no more are started, and the earliest job's is thrown.
void run_in_parallel(const std::vector<std::function<void()>>& jobs, int threads) {
  std::vector<std::exception_ptr> failures(jobs.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t job = next++; job < jobs.size(); job = next++) {
      try {
        jobs[job]();
      } catch (...) {
        failures[job] = std::current_exception();
        next = jobs.size();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < std::min<std::int64_t>(threads, std::ssize(jobs)); ++i) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

/// In a fixed order. Links to files are followed, but each file is listed once.
std::vector<fs::path> files_under(const std::string& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored)) files.push_back(entry->path());
    // CMake's own test programs are built for other architectures than the project is.
    if (entry->path().filename() == ".git" || entry->path().filename() == "CMakeFiles")
      entry.disable_recursion_pending();
    if (files.size() > kMostFilesInFolder)
      throw input_error("{} has more than the limit of {} files", folder, kMostFilesInFolder);
  }
  if (error) throw input_error("cannot read all of {}: {}", folder, error.message());
  std::ranges::sort(files);
  std::set<fs::path> seen;
  std::erase_if(files, [&](const fs::path& file) { return !seen.insert(fs::weakly_canonical(file)).second; });
  return files;
}

class PathVerifier {
 public:
  PathVerifier(const VerifyRequest& request, Compilers& compilers)
      : request_(request), compilers_(compilers) {
    for (std::size_t i = 0; i < request.targets.size(); ++i)
      alike_[{request.targets[i].arch, request.targets[i].cuda}].push_back(i);
  }

  std::vector<Verification> verify() && {
    inputs_.resize(request_.paths.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) add(request_.paths[i], inputs_[i]);
    run_in_parallel(std::exchange(jobs_, {}), request_.jobs);
    // A folder's sources count only where it has no compiled code.
    for (Input& input : inputs_) {
      if (!input.is_empty()) continue;
      for (const fs::path& source : input.sources)
        add_text(KernelFile::read(source), request_.nvcc_flags, input);
    }
    run_in_parallel(std::exchange(jobs_, {}), request_.jobs);
    if (std::ranges::all_of(inputs_, &Input::is_empty)) refuse_empty();

    std::vector<Verification> all;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].is_empty() && request_.launch.kernel.empty()) note_empty(request_.paths[i], all);
      for (File& file : inputs_[i].files) {
        for (std::vector<Verification>& results : std::exchange(file.results, {})) {
          if (all.empty()) std::swap(all, results);
          std::ranges::move(results, std::back_inserter(all));
        }
      }
    }
    return all;
  }

 private:
  struct File {
    std::unique_ptr<FileVerifier> source;
    /// For a source by target; a binary has all its results in the first.
    std::vector<std::vector<Verification>> results;
  };

  /// What one path stands for.
  struct Input {
    /// Jobs hold references to them.
    std::list<File> files;
    std::vector<fs::path> sources;

    [[nodiscard]] bool is_empty() const {
      return std::ranges::all_of(files, [](const File& file) {
        return std::ranges::all_of(file.results, &std::vector<Verification>::empty);
      });
    }
  };

  void add(const std::string& path, Input& input) {
    if (std::error_code ignored; fs::is_directory(path, ignored)) return add_folder(path, input);
    if (is_container_file(path)) {
      refuse_source_flags(path);
      return add_binary(path, input);
    }
    if (has_extension(path, ".json")) return add_json(path, input);
    KernelFile file = KernelFile::read(path);
    if (file.kind == KernelFile::Kind::Ptx) refuse_source_flags(path);
    add_text(std::move(file), request_.nvcc_flags, input);
  }

  [[noreturn]] void refuse_empty() const {
    const std::string paths = joined(request_.paths, ", ");
    const std::list<File>& files = inputs_.front().files;
    // This lists the kernels of a single source.
    if (inputs_.size() == 1 && files.size() == 1 && files.front().source)
      choose_kernel(files.front().source->symbols(), request_.launch.kernel, paths);
    if (!request_.launch.kernel.empty())
      throw input_error("there is no kernel '{}' in {}", printable(request_.launch.kernel), paths);
    throw input_error("there is no CUDA kernel in {}", paths);
  }

  void note_empty(const std::string& path, std::vector<Verification>& all) const {
    for (const Target& target : request_.targets)
      all.push_back({.target = target,
                     .file = path,
                     .unchecked = {printable(path) + ": there is no CUDA kernel in it"}});
  }

  void refuse_source_flags(const std::string& path) const {
    if (request_.paths.size() == 1 && (request_.nvcc_flags || !request_.preprocessor.empty()))
      throw input_error("-D, -I, --std and --nvcc-flags are for CUDA source, and {} is already compiled",
                        path);
  }

  void add_folder(const std::string& folder, Input& input) {
    const std::vector<fs::path> files = files_under(folder);
    for (const fs::path& file : files) {
      if (is_container_file(file)) add_binary(file, input);
      // Triton keeps the PTX beside the cubin.
      if (has_extension(file, ".ptx") &&
          !std::ranges::binary_search(files, fs::path(file).replace_extension(".cubin")))
        add_text(KernelFile::read(file), std::nullopt, input);
      if (has_extension(file, ".cu") && fs::file_size(file) > 0) input.sources.push_back(file);
    }
  }

  void add_json(const std::string& path, Input& input) {
    const std::string cubin = fs::path(path).replace_extension(".cubin");
    if (is_container_file(cubin) && triton_launch(cubin)) return add_binary(cubin, input);
    if (request_.nvcc_flags)
      throw input_error("--nvcc-flags is for single sources, and {} has flags of its own", path);
    for (const CompileCommand& command : read_compile_commands(path))
      add_text(KernelFile::read(command.file), command.flags, input);
  }

  void add_binary(const std::string& path, Input& input) {
    File& file = input.files.emplace_back();
    jobs_.emplace_back([this, path, &file] {
      file.results.push_back(verify_binaries(path, request_.launch, request_.targets, compilers_));
    });
  }

  void add_text(KernelFile text, const std::optional<BuildFlags>& flags, Input& input) {
    text.flags = flags.value_or(BuildFlags());
    text.needs_nvcc = flags.has_value();
    std::ranges::copy(request_.preprocessor, std::back_inserter(text.flags.preprocessor));
    File& file = input.files.emplace_back();
    file.source =
        std::make_unique<FileVerifier>(std::move(text), request_.launch, request_.targets, compilers_);
    file.results.resize(request_.targets.size());
    for (const auto& group : alike_) {
      jobs_.emplace_back([&file, &targets = group.second] {
        auto results = file.source->verify(targets);
        for (std::size_t i = 0; i < targets.size(); ++i) file.results[targets[i]] = std::move(results[i]);
      });
    }
  }

  const VerifyRequest& request_;
  Compilers& compilers_;
  /// The targets that one compile serves, by architecture and CUDA release.
  std::map<std::pair<std::int64_t, std::int64_t>, std::vector<std::size_t>> alike_;
  std::vector<Input> inputs_;
  std::vector<std::function<void()>> jobs_;
};

}  // namespace

std::vector<Verification> verify_paths(const VerifyRequest& request, Compilers& compilers) {
  if (request.paths.empty()) throw InputError("there is no file to verify");
  return PathVerifier(request, compilers).verify();
}

std::vector<Target> targets_named(const std::vector<std::string>& lists, const std::string& cuda) {
  const std::string release(trim(plain_typing(cuda)));
  const std::vector<std::string_view> parts = split(release, '.');
  const std::int64_t major = parse_integer(parts.front()).value_or(0);
  const std::int64_t minor = parts.size() > 1 ? parse_integer(parts[1]).value_or(-1) : 0;
  if (!cuda.empty() && (major < 9 || major > 99 || minor < 0 || minor > 99 || parts.size() > 3))
    throw input_error("--cuda takes a CUDA release such as 12.6, as nvidia-smi prints it, not '{}'",
                      printable(cuda));
  std::vector<Target> targets;
  for (const std::string& list : lists) {
    for (const std::string_view name : split(list, ',')) {
      if (name.empty()) continue;
      targets.push_back(find_target(name));
      if (!cuda.empty()) targets.back().cuda = 1000 * major + 10 * minor;
    }
  }
  if (targets.empty()) throw InputError("--target is required; 'kernfit targets' lists the boards");
  return targets;
}

}  // namespace kernfit
