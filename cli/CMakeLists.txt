find_library(MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)
find_library(STB_LIBRARY NAMES libstb.a stb REQUIRED)
find_package(ZLIB REQUIRED)
kernfit_library(cli FOLDER . HEADERS tuner
                USES kernfit_emulate kernfit_interop kernfit_run kernfit_server Boost::program_options
                ${MINIZIP_LIBRARY} ${STB_LIBRARY} ZLIB::ZLIB)

add_executable(kernfit main.cpp)
target_link_libraries(kernfit PRIVATE kernfit_cli)
target_compile_definitions(kernfit PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")
