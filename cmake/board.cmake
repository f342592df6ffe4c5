# The build for a board, which scripts/build-board starts. It has only what runs there, and needs nothing of the
# board's but an old glibc: OpenSSL's libraries are shipped with it, and all others are used as headers.

# The host's folders of headers hold its C library's too, so the cross-compiler sees only links to these.
set(headers ${PROJECT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(name boost CLI Eigen fmt rapidjson utf8cpp xxhash.h)
  find_path(HOST_${name} ${name} PATHS /usr/local/include /usr/include PATH_SUFFIXES eigen3 NO_DEFAULT_PATH REQUIRED)
  file(CREATE_LINK ${HOST_${name}}/${name} ${headers}/${name} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${headers})

file(CONFIGURE OUTPUT boost_json.cpp CONTENT "#include <boost/json/src.hpp>\n")
add_library(boost_json STATIC ${PROJECT_BINARY_DIR}/boost_json.cpp)
set_target_properties(boost_json PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(Boost::json ALIAS boost_json)
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
# GCC 14 sees overflows in fmt 9's big integers that are not there.
target_compile_options(fmt::fmt INTERFACE -Wno-array-bounds -Wno-stringop-overflow)

add_compile_definitions(KERNFIT_BOARD)
add_link_options(-static-libstdc++ -static-libgcc)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

add_subdirectory(core)
add_subdirectory(measure)
add_subdirectory(runtime)
add_subdirectory(tests/driver EXCLUDE_FROM_ALL)

install(TARGETS kernfit-run kernfit-server kernfit_runtime)
install(FILES include/kernfit/errors.h include/kernfit/model.h include/kernfit/runtime.h DESTINATION include/kernfit)
# The cross-compiler adds its own folder to the search path, where anyone on a board might put a library.
install(CODE [[
  file(GLOB programs ${CMAKE_INSTALL_PREFIX}/bin/* ${CMAKE_INSTALL_PREFIX}/lib/libkernfit_runtime.so.1)
  foreach(program IN LISTS programs)
    file(RPATH_SET FILE ${program} NEW_RPATH "$ORIGIN/../lib")
  endforeach()
]])
install(FILES configs/systemd/kernfit-server.service LICENSE DESTINATION .)
foreach(library ${OPENSSL_SSL_LIBRARY} ${OPENSSL_CRYPTO_LIBRARY})
  file(REAL_PATH ${library} real)
  install(FILES ${real} DESTINATION lib)
endforeach()
