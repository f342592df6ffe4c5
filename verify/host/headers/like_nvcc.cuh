// Comes before a user's source, so that Clang takes the host code that nvcc does. It is parsed, never
// compiled.

#pragma clang system_header

#include <assert.h>
#include <math.h>
#include <time.h>

// Clang ignores the attribute behind __managed__, and refuses clusters when it parses for the host.
#undef __managed__
#define __managed__ __attribute__((device, annotate("managed")))
#undef __cluster_dims__
#define __cluster_dims__(...)

// nvcc gives the host these too.
template <class Left, class Right>
__host__ decltype(Left() + Right()) min(Left, Right, ...);
template <class Left, class Right>
__host__ decltype(Left() + Right()) max(Left, Right, ...);
__host__ float rsqrtf(float);
__host__ double rsqrt(double);
__host__ float sinpif(float);
__host__ float cospif(float);
__host__ float normcdff(float);
__host__ double normcdf(double);
__host__ float erfinvf(float);
__host__ double erfinv(double);
using std::isfinite;
using std::isinf;
using std::isnan;
using std::signbit;
