#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "measure/compile/toolchain.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

std::string glob_escaped(std::string_view path) {
  std::string escaped;
  for (const char letter : path) {
    if (std::string_view("*?[]\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::vector<std::string> files_matching(const std::vector<std::string>& folder_patterns,
                                        const std::string& name) {
  std::vector<std::string> files;
  std::set<fs::path> seen;
  for (const std::string& folder : folder_patterns) {
    glob_t matches{};
    glob((fs::path(folder) / name).c_str(), 0, nullptr, &matches);
    for (std::size_t i = 0; i < matches.gl_pathc; ++i) {
      std::error_code error;
      const fs::path real = fs::canonical(matches.gl_pathv[i], error);
      if (!error && real.parent_path().filename() != "stubs" && seen.insert(real).second)
        files.emplace_back(matches.gl_pathv[i]);
    }
    globfree(&matches);
  }
  return files;
}

/// The folders of the search path in `variable`, then `leaf` ("lib" or "bin") under each prefix.
std::vector<std::string> folder_patterns(const char* variable, const std::string& leaf) {
  std::vector<std::string> folders;
  const std::string search_path = environment(variable);
  for (const std::string_view folder : split(search_path, ':')) {
    if (!folder.empty()) folders.push_back(glob_escaped(folder));
  }
  // What scripts/setup installs lies in the checkout, two folders above build/bin.
  const fs::path prefix = this_program().parent_path().parent_path();
  folders.push_back(glob_escaped(prefix.parent_path().string()) + "/.deps/*/nvidia/*/" + leaf);
  std::vector<std::string> roots = {environment("CUDA_HOME"),        environment("CUDA_PATH"),
                                    environment("CONDA_PREFIX"),     environment("VIRTUAL_ENV"),
                                    environment("HOME") + "/.local", prefix};
  std::erase(roots, "");
  std::ranges::transform(roots, roots.begin(), glob_escaped);
  roots.insert(roots.end(), {"/usr/local/cuda*", "/opt/cuda", "/usr/local", "/usr"});
  for (const std::string& root : roots) {
    for (const std::string& below :
         {leaf + "64", leaf, leaf + "/*-linux-gnu", "lib/python3*/*-packages/nvidia/*/" + leaf}) {
      folders.push_back(fs::path(root) / below);
    }
  }
  return folders;
}

}  // namespace

std::vector<std::string> find_libraries(const std::string& pattern) {
  return files_matching(folder_patterns("LD_LIBRARY_PATH", "lib"), pattern);
}

std::vector<std::string> libraries_in(const std::string& folder, const std::string& pattern) {
  return files_matching({glob_escaped(folder)}, pattern);
}

std::vector<std::string> find_programs(const std::string& name) {
  return files_matching(folder_patterns("PATH", "bin"), name);
}

}  // namespace kernfit
