#include "measure/compile/plain_paths.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "core/text.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

/// As in a `.file` directive.
std::string ptx_escaped(std::string_view path) {
  std::string escaped;
  for (const unsigned char byte : path) {
    const bool is_plain = byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
    escaped += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return escaped;
}

}  // namespace

std::string PlainPaths::link_to(const std::string& headers) {
  const std::string link = fmt::format("kernfit-include-{}", real_.size());
  fs::create_directory_symlink(fs::absolute(headers), folder() / link);
  real_[link + "/"] = headers + "/";
  return link;
}

void PlainPaths::restore(Outcome<CompilerOutput>& outcome) const {
  auto* output = std::get_if<CompilerOutput>(&outcome);
  if (output == nullptr) return;
  const auto replace = [&](const std::string& plain, const std::string& real) {
    boost::algorithm::replace_all(output->log, plain, real);
    boost::algorithm::replace_all(output->ptx, ptx_escaped(plain), ptx_escaped(real));
  };
  for (const fs::path& inside : {fs::canonical(folder()), folder()}) replace(inside.string() + "/", "");
  for (const auto& [plain, real] : real_) replace(plain, real);
}

bool needs_plain_paths(const CompileJob& job) {
  const auto is_awkward = [](const std::string& path) {
    return fs::absolute(path).string().find_first_of("\"\\\n") != std::string::npos;
  };
  return is_awkward(job.name) || std::ranges::any_of(job.options, [&](const std::string& option) {
           return option.size() > 2 && option.starts_with("-I") && is_awkward(option.substr(2));
         });
}

}  // namespace kernfit
