kernfit_library(search FOLDER . USES kernfit_core)
