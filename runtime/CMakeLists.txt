# What runs a bundle. It is also built for boards, so it uses no NVRTC, protobuf or SQLite.
kernfit_library(session SOURCES bound_steps.cpp bundle.cpp extent_json.cpp manifest.cpp profile.cpp session.cpp shapes.cpp
                USES kernfit_device)

add_library(kernfit_runtime SHARED c_api.cpp)
if(NOT KERNFIT_BOARD)
  target_link_libraries(kernfit_runtime PRIVATE kernfit_boost_json)
endif()
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: kernfit_*; local: *; };\n")
target_link_libraries(kernfit_runtime PRIVATE kernfit_session)
target_link_options(kernfit_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
target_include_directories(kernfit_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(kernfit_runtime PROPERTIES SOVERSION 1 EXPORT_NAME runtime LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

kernfit_library(run FOLDER run USES kernfit_session)
add_executable(kernfit-run run/main.cpp)
target_link_libraries(kernfit-run PRIVATE kernfit_run)
target_compile_definitions(kernfit-run PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")
