#pragma once

#include "measure/emulate/hopper_twins.cuh"

// Logs and bundles store their kernels' sources, and those of earlier releases call the wrappers by these
// names.

#define power_of_two exp2
