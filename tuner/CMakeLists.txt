kernfit_library(graph FOLDER graph USES kernfit_ops)

# Only ONNX's schema is used: the checker and shape inference of the packaged release stop at opset 17.
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
kernfit_library(onnx FOLDER onnx USES kernfit_graph ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
target_compile_definitions(kernfit_onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx)

find_package(OpenSSL REQUIRED)
kernfit_library(log FOLDER log USES kernfit_core OpenSSL::Crypto SQLiteCpp SQLite::SQLite3)
kernfit_library(autotvm FOLDER autotvm USES kernfit_log kernfit_ops kernfit_verify)
kernfit_library(tune FOLDER tune USES kernfit_boards kernfit_emit kernfit_log kernfit_onnx kernfit_search kernfit_targets)
kernfit_library(review FOLDER review USES kernfit_tune kernfit_user)
kernfit_library(cli FOLDER cli USES kernfit_autotvm kernfit_review kernfit_server Boost::program_options)

add_executable(kernfit cli/main.cpp)
target_link_libraries(kernfit PRIVATE kernfit_cli)
target_compile_definitions(kernfit PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")
