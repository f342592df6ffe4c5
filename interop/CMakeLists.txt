find_package(pugixml REQUIRED)
find_package(ZLIB REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS autotvm/*.cpp t1/*.cpp user_kernel/*.cpp)
kernfit_library(interop SOURCES ${sources} USES kernfit_tuner pugixml::pugixml ZLIB::ZLIB)

kernfit_library(api FOLDER api USES kernfit_interop)
add_library(kernfit::api ALIAS kernfit_api)
target_compile_features(kernfit_api PUBLIC cxx_std_20)
target_compile_definitions(kernfit_api PRIVATE KERNFIT_PROGRAM="$<TARGET_FILE:kernfit>")
add_dependencies(kernfit_api kernfit)

add_executable(tune_saxpy ${PROJECT_SOURCE_DIR}/configs/examples/tune_saxpy.cpp)
target_link_libraries(tune_saxpy PRIVATE kernfit::api)
