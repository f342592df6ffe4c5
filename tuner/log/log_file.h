#pragma once

#include <SQLiteCpp/Database.h>

#include <filesystem>

namespace kernfit {

enum class LogAccess { Read, Write };

/// Opens a tuning log, or for writing creates one. A file that is no log, or a log of a newer format, gets an
/// InputError and is left untouched.
SQLite::Database open_log_file(const std::filesystem::path& path, LogAccess access);

/// Rethrows SQLite's error as an InputError for a damaged file, else as an EnvironmentError.
[[noreturn]] void fail_with(const SQLite::Exception& error, const std::filesystem::path& path);

}  // namespace kernfit
