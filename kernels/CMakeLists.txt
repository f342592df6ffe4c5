kernfit_library(ir FOLDER ir USES kernfit_core)
kernfit_library(verify FOLDER verify USES kernfit_ir)
kernfit_library(emit FOLDER emit USES kernfit_verify)
kernfit_library(user FOLDER user USES kernfit_verify)
kernfit_library(ops FOLDER ops USES kernfit_ir)
# The reference for NMS rounds after every operation, as its kernels do.
target_compile_options(kernfit_ops PRIVATE -ffp-contract=off)
