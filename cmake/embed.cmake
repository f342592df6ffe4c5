# Writes OUTPUT, a C++ table of the text files in FILES (comma-separated, relative to ROOT).
string(REPLACE "," ";" files "${FILES}")
set(rows "")
foreach(file IN LISTS files)
  file(READ "${ROOT}/${file}" text)
  string(APPEND rows "      {\"${file}\", R\"kernfit_file(${text})kernfit_file\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"core/embedded.h\"

std::span<const kernfit::EmbeddedFile> kernfit::embedded_files() {
  static constexpr EmbeddedFile kFiles[] = {
${rows}  };
  return kFiles;
}
")
