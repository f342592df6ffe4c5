kernfit_library(graph FOLDER graph USES kernfit_ops)

# Only ONNX's schema is used: the checker and shape inference of the packaged release stop at opset 17.
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
kernfit_library(onnx FOLDER onnx USES kernfit_graph ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
target_compile_definitions(kernfit_onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx)

find_package(OpenSSL REQUIRED)
kernfit_library(log FOLDER log USES kernfit_core OpenSSL::Crypto SQLiteCpp SQLite::SQLite3)
kernfit_library(autotvm FOLDER autotvm USES kernfit_log kernfit_ops kernfit_verify)
kernfit_library(tune FOLDER tune USES kernfit_boards kernfit_emit kernfit_graph kernfit_log kernfit_search kernfit_targets)
kernfit_library(report FOLDER report USES kernfit_tune)
kernfit_library(review FOLDER review USES kernfit_tune kernfit_user)

find_package(ZLIB REQUIRED)
kernfit_library(t1 FOLDER t1 USES kernfit_search ZLIB::ZLIB)
kernfit_library(own FOLDER own USES kernfit_review kernfit_t1)
kernfit_library(work FOLDER work USES kernfit_onnx kernfit_own)

add_subdirectory(runtime)
kernfit_library(lowering FOLDER lowering USES kernfit_graph)
kernfit_library(deploy FOLDER deploy USES kernfit_lowering kernfit_session kernfit_tune)
kernfit_library(cli FOLDER cli
  USES kernfit_autotvm kernfit_deploy kernfit_emulate kernfit_report kernfit_run kernfit_server kernfit_work
       Boost::program_options)

add_executable(kernfit cli/main.cpp)
target_link_libraries(kernfit PRIVATE kernfit_cli)
target_compile_definitions(kernfit PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")

kernfit_library(api FOLDER api USES kernfit_own)
add_library(kernfit::api ALIAS kernfit_api)
target_compile_features(kernfit_api PUBLIC cxx_std_20)
target_compile_definitions(kernfit_api PRIVATE KERNFIT_PROGRAM="$<TARGET_FILE:kernfit>")
add_dependencies(kernfit_api kernfit)

add_executable(tune_saxpy ${PROJECT_SOURCE_DIR}/configs/examples/tune_saxpy.cpp)
target_link_libraries(tune_saxpy PRIVATE kernfit::api)
