find_package(GTest REQUIRED CONFIG)
find_library(ONNX_LIBRARY onnx REQUIRED)
# Only as an oracle for the tests that compare kernfit's own tables with NVIDIA's headers.
find_path(CUDA_HEADERS cuda_occupancy.h HINTS ENV CUDA_HOME /usr/local/cuda ${PROJECT_SOURCE_DIR}/.deps/headers/nvidia/cu13
          PATH_SUFFIXES include REQUIRED)

add_executable(kernfit_test_worker support/test_worker.cpp)
target_link_libraries(kernfit_test_worker PRIVATE kernfit_emulate kernfit_server kernfit_targets)

# What the benchmarks share with the tests.
set(support support/programs.cpp support/random_cases.cpp support/random_workloads.cpp support/relay.cpp support/test_board.cpp)
kernfit_library(test_support SOURCES ${support} HEADERS tuner USES kernfit_cli)
target_compile_definitions(kernfit_test_support PRIVATE KERNFIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_subdirectory(driver)
if(KERNFIT_SANITIZE MATCHES undefined)
  # The stand-ins give their handles types of their own, and leave out parameters that they ignore.
  set_property(TARGET test_driver test_nvrtc test_old_nvrtc APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endif()
add_dependencies(kernfit_test_support kernfit kernfit-run kernfit-server test_driver test_nvrtc test_old_nvrtc)

set(KERNFIT_TEST_FOLDERS "" CACHE STRING "Build only the tests in these folders of tests/")
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/test_worker.cpp$|/tests/(driver|fuzz)/")
if(KERNFIT_TEST_FOLDERS)
  list(JOIN KERNFIT_TEST_FOLDERS "|" folders)
  list(FILTER test_sources INCLUDE REGEX "/tests/(support|${folders})/")
endif()
list(TRANSFORM support PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM test_sources ${support})
add_executable(kernfit_tests ${test_sources})
target_link_libraries(kernfit_tests PRIVATE kernfit_test_support kernfit_api kernfit_runtime GTest::gmock_main ${ONNX_LIBRARY})
target_compile_definitions(kernfit_tests PRIVATE KERNFIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(kernfit_tests PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(cli/install_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "KERNFIT_CMAKE=\"${CMAKE_COMMAND}\";KERNFIT_GENERATOR=\"${CMAKE_GENERATOR}\";KERNFIT_PRELOAD=\"${ASAN_LIBRARY}\"")
target_include_directories(kernfit_tests SYSTEM PRIVATE ${CUDA_HEADERS})
target_precompile_headers(kernfit_tests PRIVATE ${PROJECT_SOURCE_DIR}/cmake/tuner_headers.h <gmock/gmock.h>)
add_dependencies(kernfit_tests kernfit_test_worker kernfit_installed tune_saxpy)

include(GoogleTest)
gtest_discover_tests(kernfit_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)

if(KERNFIT_TEST_FOLDERS AND NOT python IN_LIST KERNFIT_TEST_FOLDERS)
  return()
endif()
set(python_environment PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/.deps/oracle KERNFIT_BUILD=${PROJECT_BINARY_DIR})
function(python_tests module)
  foreach(suite ${ARGN})
    add_test(NAME Python.${suite} COMMAND ${PROJECT_SOURCE_DIR}/.deps/python/bin/python -B -m unittest ${module}.${suite}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    # The cost starts these long tests first, so that no core idles at the end.
    set_tests_properties(Python.${suite} PROPERTIES TIMEOUT 600 COST 100 ENVIRONMENT "${python_environment}"
                         SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
  endforeach()
endfunction()
python_tests(test_deploy Deploy.test_classifier Deploy.test_detector Deploy.test_boxes_are_decoded_in_fp32_after_f16_layers
             Deploy.test_transformer Deploy.test_batch_and_sequence_are_swapped_without_a_copy
             Deploy.test_odd_graphs Package)
python_tests(test_exports Detectors Attention Operators Files OtherSizes)
python_tests(test_commands Check WiderLayers SaidFirst Inputs)
python_tests(test_quantized FromOnnxRuntime Calibration)
python_tests(test_model OnTestDriver Gpu)
python_tests(test_emulated Emulated KnownCalls)
python_tests(test_onnxruntime Provider ProviderOnGpu Context ProviderOnTestDriver)
python_tests(test_ranges Ranges)
python_tests(test_tune_kernel TuneKernel)
python_tests(test_torch CompileOnnx Torch)
if(KERNFIT_SANITIZE MATCHES address)
  # Python loads the project's libraries here. It keeps some memory of its own to the end.
  set_property(TEST Python.Package Python.OnTestDriver Python.Emulated Python.Provider Python.Context Python.ProviderOnTestDriver
                    Python.KnownCalls Python.Ranges Python.CompileOnnx Python.Torch
               APPEND PROPERTY ENVIRONMENT LD_PRELOAD=${ASAN_LIBRARY} LSAN_OPTIONS=detect_leaks=0)
endif()
