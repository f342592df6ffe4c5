#pragma once

#include "runtime/bundle.h"

namespace kernfit {

/// All of a bundle but its data, as JSON.
std::string manifest_of(const Bundle& bundle);

/// Throws std::exception for a manifest of another form, or one that points outside the bundle.
Bundle bundle_from(std::string_view manifest, std::string_view data);

}  // namespace kernfit
