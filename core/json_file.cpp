#include "core/json_file.h"

#include <algorithm>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parser.hpp>

#include "core/text.h"

namespace kernfit {

Json parse_json_file(std::string_view text, const std::string& file) {
  if (trim(text).empty()) throw input_error("{} is empty", file);
  boost::json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = options.allow_invalid_utf8 = true;
  boost::json::parser parser({}, options);
  parser.reset(boost::json::make_shared_resource<boost::json::monotonic_resource>());
  boost::json::error_code error;
  const auto read = static_cast<std::ptrdiff_t>(parser.write(text, error));
  if (!error) return parser.release();
  if (error == boost::json::error::too_deep)
    throw input_error("{} is nested more than {} deep", file, options.max_depth);
  throw input_error("{}:{}: this is not JSON: {}", file,
                    std::count(text.begin(), text.begin() + read, '\n') + 1, error.message());
}

}  // namespace kernfit
