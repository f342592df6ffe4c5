#pragma once

#include <SQLiteCpp/Database.h>

#include <filesystem>

namespace kernfit {

enum class LogAccess { Read, Write };

/// Opens a tuning log, or for writing creates one. A file that is no log, a log of a newer format and, for
/// writing, a damaged one get an InputError and are left untouched.
SQLite::Database open_log_file(const std::filesystem::path& path, LogAccess access);

/// Reads the whole file. Throws InputError if its structure is damaged, and SQLite::Exception.
void check_structure(const SQLite::Database& database, const std::filesystem::path& path);

/// Whether the file is SQLite's and not text. Throws InputError if it is missing, or could not be read twice.
bool is_database(const std::filesystem::path& path);

/// Whether SQLite could not make or write a file, as on a full disk or in a read-only folder.
bool is_lack_of_room(const SQLite::Exception& error);

/// Rethrows SQLite's error as an InputError for a damaged file, else as an EnvironmentError.
[[noreturn]] void fail_with(const SQLite::Exception& error, const std::filesystem::path& path);

}  // namespace kernfit
