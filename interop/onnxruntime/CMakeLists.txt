# The execution provider for ONNX Runtime. It needs only that project's headers, and links nothing of it.
find_path(ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h HINTS ${PROJECT_SOURCE_DIR}/.deps/onnxruntime ENV CONDA_PREFIX
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime
          DOC "The folder of onnxruntime_c_api.h, of release 1.24 or later")
if(ONNXRUNTIME_HEADERS)
  file(STRINGS ${ONNXRUNTIME_HEADERS}/onnxruntime_c_api.h version REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${version}")
endif()
if(NOT ONNXRUNTIME_HEADERS OR version LESS 24)
  message(WARNING "The provider for ONNX Runtime is left out, for lack of the headers of release 1.24 or later. "
                  "scripts/setup gets them, or -DONNXRUNTIME_HEADERS=FOLDER names them.")
  unset(ONNXRUNTIME_HEADERS CACHE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/factory.cpp$")
kernfit_library(provider SOURCES ${sources} USES kernfit_open_emulator kernfit_rpc)
target_include_directories(kernfit_provider SYSTEM PUBLIC ${ONNXRUNTIME_HEADERS})

add_library(kernfit_onnxruntime MODULE factory.cpp)
target_link_libraries(kernfit_onnxruntime PRIVATE kernfit_boost_json kernfit_provider)
target_compile_definitions(kernfit_onnxruntime PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: CreateEpFactories; ReleaseEpFactory; local: *; };\n")
# Tensors on the GPU may outlive the library's registration, and still need its allocator.
target_link_options(kernfit_onnxruntime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(kernfit_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
