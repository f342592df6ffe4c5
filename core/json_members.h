#pragma once

// Structs as JSON objects, whose keys are the members that BOOST_DESCRIBE_STRUCT lists. Those keys are stored
// and sent, so such members must keep their names. boost::json::value_from writes them.

#include <boost/describe.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "core/json.h"

namespace kernfit {

using boost::json::value_from;

/// Plans and bundles share these keys, and each adds its own form of `arguments`.
BOOST_DESCRIBE_STRUCT(Launch, (), (kernel, grid, block, dynamic_shared, starts_early))

inline void tag_invoke(boost::json::value_from_tag /*tag*/, Json& json, DType dtype) {
  json = to_string(dtype);
}
inline DType tag_invoke(boost::json::value_to_tag<DType> /*tag*/, const Json& json) {
  return enum_named(json.as_string().subview(), DType::F8);
}

/// Unlike Boost's own reader, it ignores keys that it does not know, which a later release may have added.
/// The members after the first `required` keep their defaults if they are absent.
template <class Struct>
Struct members_from(const Json& json, int required = INT_MAX) {
  Struct read;
  boost::mp11::mp_for_each<boost::describe::describe_members<Struct, boost::describe::mod_public>>(
      [&](auto member) {
        auto& value = read.*member.pointer;
        const Json* given = json.as_object().if_contains(member.name);
        if (required-- > 0 && given == nullptr)
          throw std::invalid_argument(std::string("no '") + member.name + "'");
        if (given != nullptr) value = boost::json::value_to<std::remove_reference_t<decltype(value)>>(*given);
      });
  return read;
}

}  // namespace kernfit
