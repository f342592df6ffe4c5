kernfit_library(ir
  SOURCES ir/apply_steps.cpp ir/lower.cpp ir/program.cpp ir/schedule.cpp ir/tiling.cpp
  USES kernfit_core)
kernfit_library(verify
  SOURCES verify/launch_limits.cpp verify/verify_binary.cpp verify/verify_program.cpp
  USES kernfit_ir)
kernfit_library(emit SOURCES emit/emit_cuda.cpp USES kernfit_verify)

file(GLOB_RECURSE operator_sources CONFIGURE_DEPENDS ops/*.cpp)
kernfit_library(ops SOURCES ${operator_sources} USES kernfit_ir)
