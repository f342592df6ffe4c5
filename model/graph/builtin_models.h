#pragma once

#include <string_view>

#include "model/graph/graph.h"

namespace kernfit {

constexpr std::string_view kBuiltinPrefix = "builtin:";

/// A model without weights that is part of the program, such as "resnet18". Throws InputError for another
/// name.
Graph builtin_model(std::string_view name);

}  // namespace kernfit
