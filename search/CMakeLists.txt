kernfit_library(search SOURCES budget.cpp guided_search.cpp ranking.cpp USES kernfit_core)
