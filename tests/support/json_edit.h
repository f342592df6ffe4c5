#pragma once

#include "core/json.h"

namespace kernfit::test {

/// Sets what a JSON pointer names. Its last step may be a new key, or the place after an array's end.
inline void set_at(Json& root, std::string_view pointer, Json value) {
  const std::size_t split = pointer.rfind('/');
  Json& parent = root.at_pointer(pointer.substr(0, split));
  const std::string last(pointer.substr(split + 1));
  if (parent.is_array() && std::stoul(last) == parent.as_array().size())
    parent.as_array().emplace_back(nullptr);
  (parent.is_array() ? parent.at(std::stoul(last)) : parent.as_object()[last]) = std::move(value);
}

}  // namespace kernfit::test
