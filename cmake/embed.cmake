# Writes FUNCTION.cpp, a C++ table of the text files in FILES, by their paths below ROOT.
foreach(file IN LISTS FILES)
  file(READ "${file}" text)
  file(RELATIVE_PATH path "${ROOT}" "${file}")
  string(APPEND rows "    {\"${path}\", R\"kernfit_file(${text})kernfit_file\"},\n")
endforeach()
file(WRITE ${FUNCTION}.cpp "#include \"core/embedded.h\"
namespace kernfit {
constexpr EmbeddedFile kFiles[] = {\n${rows}};
EmbeddedFiles ${FUNCTION}() { return kFiles; }
}\n")
