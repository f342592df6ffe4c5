cmake_minimum_required(VERSION 3.22)
project(kernfit VERSION 0.1.0 LANGUAGES CXX)

option(KERNFIT_TESTS "Build the tests and benchmarks" ON)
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
if(KERNFIT_WERROR)
  add_compile_options(-Werror)
endif()

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS context json program_options)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(SQLiteCpp REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)

# One library a folder, which names what it may use: the linker then enforces docs/architecture.md.
function(kernfit_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(kernfit_${name} STATIC ${ARG_SOURCES})
  target_include_directories(kernfit_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(kernfit_${name} PUBLIC ${ARG_USES})
endfunction()

add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(search)
add_subdirectory(measure)
add_subdirectory(tuner)

if(KERNFIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
