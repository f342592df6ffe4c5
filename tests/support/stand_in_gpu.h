#pragma once

#include "core/npy.h"
#include "tests/support/programs.h"

namespace kernfit::test {

/// Gives the workspace the driver and the compiler of tests/driver as its local GPU.
void use_test_driver(Workspace& here, const std::string& settings = "");

void save_zeros(const Workspace& here, const std::string& name, DType dtype,
                const std::vector<std::int64_t>& shape);

/// Saves a model that can be tuned there: its one layer sees only padding, so zeros are right.
void save_zero_model(const Workspace& here, const std::string& name);
/// The shape of its `input`, in f32.
inline const std::vector<std::int64_t> kZeroModelInput = {1, 64, 1, 1};

}  // namespace kernfit::test
