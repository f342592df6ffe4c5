kernfit_library(verify FOLDER . USES kernfit_compile kernfit_kernels)
