#include "core/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "core/errors.h"

namespace kernfit {
namespace {

namespace fs = std::filesystem;

bool is_standard_output(const struct stat& file) {
  struct stat output{};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev && output.st_ino == file.st_ino;
}

}  // namespace

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  static std::atomic<unsigned> drafts;
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (path_ == kStandardOutput || (exists && is_standard_output(old))) {
    file_ = {stdout, std::fflush};
    return;
  }
  if (!exists || S_ISREG(old.st_mode)) {
    std::error_code unresolved;
    destination_ = exists ? fs::canonical(path_, unresolved) : path_;
    draft_ = fmt::format("{}.{}-{}.part", destination_.string(), getpid(), drafts++);
  }
  // "e" keeps it from the child processes that other threads start.
  file_.reset(std::fopen((draft_.empty() ? path_ : draft_).c_str(), "wbe"));
  require(file_ != nullptr);
  if (exists && !draft_.empty()) fchmod(fileno(file_.get()), old.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::sync() {
  require(std::fflush(file_.get()) == 0 && (draft_.empty() || fsync(fileno(file_.get())) == 0));
}

void OutputFile::finish() {
  require(file_.get_deleter()(file_.release()) == 0);
  require(draft_.empty() || std::rename(draft_.c_str(), destination_.c_str()) == 0);
  draft_.clear();
}

void OutputFile::require(bool succeeded) const {
  const int cause = errno;
  if (!succeeded) throw environment_error("cannot write {}: {}", path_.string(), std::strerror(cause));
}

}  // namespace kernfit
