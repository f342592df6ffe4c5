# The C API over the emulator. It is a library of its own, since libkernfit_runtime also goes on boards.
kernfit_library(open_emulator SOURCES emulator.cpp USES kernfit_emulate kernfit_session)

add_library(kernfit_emulator MODULE load_emulated.cpp ${PROJECT_SOURCE_DIR}/runtime/c_api.cpp)
target_link_libraries(kernfit_emulator PRIVATE kernfit_boost_json kernfit_open_emulator)
target_link_options(kernfit_emulator PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/runtime/exports.map LINKER:-Bsymbolic)
set_target_properties(kernfit_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
