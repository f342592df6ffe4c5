cmake_minimum_required(VERSION 3.22)
project(kernfit VERSION 0.1.0 LANGUAGES CXX)

option(KERNFIT_TESTS "Build the tests and benchmarks" ON)
option(KERNFIT_BOARD "Build only what runs on a board; see scripts/build-board" OFF)
option(KERNFIT_FUZZ "Build for libFuzzer, with sanitizers; needs Clang" OFF)
set(KERNFIT_SANITIZE "" CACHE STRING "Clang's sanitizers to build with; see scripts/sanitize")
option(KERNFIT_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Designated initialisers leave defaulted members out on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlaps in std::string concatenation and unset members in std::variant that are not there.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
add_compile_options(-fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Collecting its garbage as often as it does by default costs GCC a tenth of its time.
  add_compile_options(--param=ggc-min-heapsize=1000000)
endif()
if(KERNFIT_WERROR)
  add_compile_options(-Werror)
endif()

include(cmake/sanitizers.cmake)

# A static library of the given sources, or of all in a folder but main.cpp. HEADERS names a layer of cmake/precompile.cmake.
function(kernfit_library name)
  cmake_parse_arguments(ARG "" "FOLDER;HEADERS" "SOURCES;USES" ${ARGN})
  if(ARG_FOLDER)
    file(GLOB_RECURSE ARG_SOURCES CONFIGURE_DEPENDS ${ARG_FOLDER}/*.cpp)
    list(FILTER ARG_SOURCES EXCLUDE REGEX "/main.cpp$")
  endif()
  add_library(kernfit_${name} STATIC ${ARG_SOURCES})
  target_include_directories(kernfit_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(kernfit_${name} PUBLIC ${ARG_USES})
  # Some go into shared libraries, and all must be built alike to share a precompiled header.
  set_target_properties(kernfit_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  if(NOT ARG_HEADERS)
    set(ARG_HEADERS common)
  endif()
  if(TARGET kernfit_${ARG_HEADERS}_headers)
    target_precompile_headers(kernfit_${name} REUSE_FROM kernfit_${ARG_HEADERS}_headers)
  endif()
endfunction()

# Builds the text files that match the globs into a library, behind `function`. See core/embedded.h.
function(kernfit_embed name function)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${function}.cpp DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${files}" -DFUNCTION=${function} -P ${script})
  target_sources(kernfit_${name} PRIVATE ${function}.cpp)
endfunction()

find_package(OpenSSL 1.1.1 REQUIRED)
find_package(Threads REQUIRED)
if(KERNFIT_BOARD)
  include(cmake/board.cmake)
  return()
endif()

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS context json program_options)
find_package(CLI11 2.1 REQUIRED)
find_package(Eigen3 3.4 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(RapidJSON REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(SQLiteCpp REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(utf8cpp REQUIRED)

include(cmake/precompile.cmake)

# The packaged archive of Boost.JSON cannot go into a shared library.
file(CONFIGURE OUTPUT boost_json.cpp CONTENT "#include <boost/json/src.hpp>\n")
add_library(kernfit_boost_json OBJECT ${PROJECT_BINARY_DIR}/boost_json.cpp)
set_target_properties(kernfit_boost_json PROPERTIES POSITION_INDEPENDENT_CODE ON)

foreach(folder core kernels search measure verify model runtime tuner interop interop/emulator interop/onnxruntime cli)
  add_subdirectory(${folder})
endforeach()
include(cmake/packages.cmake)

if(KERNFIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/fuzz)
  add_subdirectory(bench)
endif()

