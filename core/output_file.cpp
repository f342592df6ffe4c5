#include "core/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "core/errors.h"
#include "core/hash.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

bool is_standard_output(const struct stat& file) {
  struct stat output{};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
}

}  // namespace

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (path_ == kStandardOutput || (exists && is_standard_output(old))) {
    file_ = {stdout, std::fflush};
    return;
  }
  // "e" keeps the file from the child processes that other threads start.
  if (exists && !S_ISREG(old.st_mode)) {
    file_.reset(std::fopen(path_.c_str(), "wbe"));
    require(file_ != nullptr);
    return;
  }
  std::error_code unresolved;
  destination_ = exists ? fs::canonical(path_, unresolved) : path_;
  // Nobody can foresee the name, and "x" opens no file or link that has it already.
  const fs::path draft = destination_.parent_path() / (".kernfit-" + unique_token() + ".part");
  const auto lock = delay_interrupts();
  file_.reset(std::fopen(draft.c_str(), "wbxe"));
  require(file_ != nullptr);
  draft_.emplace(draft);
  if (exists) fchmod(fileno(file_.get()), old.st_mode & ACCESSPERMS);
}

void OutputFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::sync() {
  require(std::fflush(file_.get()) == 0 && (!draft_ || fsync(fileno(file_.get())) == 0));
}

void OutputFile::finish() {
  require(file_.get_deleter()(file_.release()) == 0);
  require(!draft_ || std::rename(draft_->path().c_str(), destination_.c_str()) == 0);
  draft_.reset();
}

void OutputFile::require(bool succeeded) const {
  const int cause = errno;
  if (!succeeded) throw environment_error("cannot write {}: {}", path_.string(), std::strerror(cause));
}

}  // namespace kernfit
