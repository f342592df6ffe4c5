# Only libclang's header is needed to build. The library is found at run time.
file(GLOB llvm_prefixes /usr/lib/llvm-1[7-9] /usr/lib/llvm-[2-9][0-9])
find_path(CLANG_HEADERS clang-c/Index.h HINTS ${llvm_prefixes} PATH_SUFFIXES include REQUIRED)
# The shared libarchive would bring libxml2 and ICU into every process, for formats that are not read here.
find_library(ARCHIVE_LIBRARY NAMES libarchive.a archive REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp binary/*.cpp host/*.cpp project/*.cpp ptx/*.cpp)
kernfit_library(verify SOURCES ${sources}
  USES kernfit_compile kernfit_kernels kernfit_targets ${ARCHIVE_LIBRARY} bz2 lz4 lzma nettle zstd ZLIB::ZLIB)
kernfit_embed(verify clang_headers verify/host/headers/*.cuh)
target_include_directories(kernfit_verify SYSTEM PRIVATE ${CLANG_HEADERS})

add_library(kernfit_verifier SHARED api/verify.cpp)
add_library(kernfit::verify ALIAS kernfit_verifier)
file(CONFIGURE OUTPUT exports.map CONTENT [[
{ global: _ZN7kernfit6verifyE*; _ZN7kernfit9to_stringE*; local: *; };
]])
target_link_libraries(kernfit_verifier PRIVATE kernfit_verify kernfit_boost_json)
target_link_options(kernfit_verifier PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
target_include_directories(kernfit_verifier PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(kernfit_verifier PUBLIC cxx_std_17)
set_target_properties(kernfit_verifier PROPERTIES OUTPUT_NAME kernfit_verify SOVERSION 1 EXPORT_NAME verify
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
