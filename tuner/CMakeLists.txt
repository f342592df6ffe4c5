kernfit_library(graph
  SOURCES graph/builtin_models.cpp graph/conv_tasks.cpp graph/fusion.cpp graph/graph.cpp graph/infer.cpp
          graph/input_shapes.cpp graph/node_context.cpp graph/rules_arithmetic.cpp graph/rules_layers.cpp
          graph/rules_movement.cpp graph/tasks.cpp graph/window.cpp
  USES kernfit_ops)

# Only ONNX's schema is used: the checker and shape inference of the packaged release stop at opset 17.
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
kernfit_library(onnx SOURCES onnx/read_onnx.cpp USES kernfit_graph ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
target_compile_definitions(kernfit_onnx PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx)

kernfit_library(log SOURCES log/log_file.cpp log/tuning_log.cpp USES kernfit_core SQLiteCpp SQLite::SQLite3)
kernfit_library(tune
  SOURCES tune/bench.cpp tune/candidate.cpp tune/task_search.cpp tune/trial_pipeline.cpp tune/tune.cpp tune/work.cpp
  USES kernfit_compile kernfit_emit kernfit_log kernfit_onnx kernfit_search kernfit_targets)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER command_sources EXCLUDE REGEX "/main.cpp$")
kernfit_library(cli SOURCES ${command_sources} USES kernfit_tune kernfit_server Boost::program_options)

add_executable(kernfit cli/main.cpp)
target_link_libraries(kernfit PRIVATE kernfit_cli)
target_compile_definitions(kernfit PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")
