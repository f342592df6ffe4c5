find_package(Eigen3 3.4 REQUIRED CONFIG)
# Only the C interface is used. The package's own CMake files ask for OpenMP's and DMLC's too.
find_library(XGBOOST_LIBRARY xgboost REQUIRED)
find_path(XGBOOST_HEADERS xgboost/c_api.h REQUIRED)

kernfit_library(search FOLDER . USES kernfit_core)
target_link_libraries(kernfit_search PRIVATE Eigen3::Eigen ${XGBOOST_LIBRARY})
target_include_directories(kernfit_search SYSTEM PRIVATE ${XGBOOST_HEADERS})
# Eigen blocks its products by the CPU's caches, which would change the rounding, and so a seed's trials.
target_compile_definitions(kernfit_search PRIVATE EIGEN_NO_CPUID)
