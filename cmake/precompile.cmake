# Precompiled headers cut a cold build, and clang-tidy's time, by more than a third. A compiler cache does better
# without them, and that build also shows a missing #include.
if(CMAKE_CXX_COMPILER_LAUNCHER OR KERNFIT_FUZZ)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
  return()
endif()

file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(kernfit_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
set_target_properties(kernfit_precompiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(kernfit_precompiled PRIVATE Boost::json fmt::fmt Threads::Threads)
target_precompile_headers(kernfit_precompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/common_headers.h)
