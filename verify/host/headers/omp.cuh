// Stands in for omp.h, which Clang is often installed without. It is parsed, never compiled.

#pragma once

extern "C" {
int omp_get_max_threads();
int omp_get_num_procs();
int omp_get_num_threads();
int omp_get_thread_num();
double omp_get_wtime();
void omp_set_num_threads(int);
}
