file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/configs/targets/*.toml
     ${PROJECT_SOURCE_DIR}/tuner/report/style.css
     ${PROJECT_SOURCE_DIR}/kernels/device/*.cuh
     ${PROJECT_SOURCE_DIR}/measure/emulate/host_abi.h
     ${PROJECT_SOURCE_DIR}/measure/emulate/*.cuh)
list(JOIN embedded "," embedded_argument)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT embedded_table.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${embedded_argument}
          -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/embedded_table.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)

kernfit_library(core
  SOURCES check.cpp embedded.cpp embedded_table.cpp files.cpp hash.cpp host_tensor.cpp json.cpp json_text.cpp mix.cpp
          npy.cpp occupancy.cpp output_file.cpp plan.cpp space.cpp strided.cpp text.cpp typing.cpp values.cpp
  USES Boost::json fmt::fmt Threads::Threads)
if(NOT KERNFIT_BOARD)
  kernfit_library(targets SOURCES target_catalog.cpp toml_file.cpp USES kernfit_core tomlplusplus::tomlplusplus)
endif()
