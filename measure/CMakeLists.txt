find_package(OpenSSL 1.1.1 REQUIRED)

kernfit_library(rpc FOLDER rpc USES kernfit_core)
kernfit_library(net FOLDER net USES kernfit_rpc OpenSSL::SSL)
kernfit_library(compile FOLDER compile USES kernfit_rpc ${CMAKE_DL_LIBS})
kernfit_library(device FOLDER device USES kernfit_core ${CMAKE_DL_LIBS})
kernfit_library(server FOLDER server USES kernfit_compile kernfit_device kernfit_net)

add_executable(kernfit-server server/main.cpp)
target_link_libraries(kernfit-server PRIVATE kernfit_server)
target_compile_definitions(kernfit-server PRIVATE KERNFIT_VERSION="${PROJECT_VERSION}")

if(NOT KERNFIT_BOARD)
  kernfit_library(boards FOLDER boards USES kernfit_compile kernfit_net)
  kernfit_library(emulate FOLDER emulate USES kernfit_device kernfit_rpc Boost::context)
endif()
