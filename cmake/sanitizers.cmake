# The builds of scripts/sanitize and scripts/fuzz. Both need Clang.
if(KERNFIT_FUZZ)
  set(KERNFIT_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(NOT KERNFIT_SANITIZE)
  return()
endif()

add_compile_options(-O1 -gline-tables-only -fsanitize=${KERNFIT_SANITIZE} -fno-sanitize-recover=all)
add_link_options(-fsanitize=${KERNFIT_SANITIZE})
if(KERNFIT_SANITIZE MATCHES address AND NOT KERNFIT_FUZZ)
  # Python can preload only the shared form, and its children must then have the same.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                  OUTPUT_VARIABLE ASAN_LIBRARY OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET ASAN_LIBRARY PARENT_PATH asan_folder)
  add_link_options(-shared-libasan LINKER:-rpath,${asan_folder})
endif()
