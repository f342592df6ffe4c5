#pragma once

#include "kernels/ir/cost_model.h"
