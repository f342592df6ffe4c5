#include "core/terminal.h"

namespace kernfit {

std::string without_controls(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto code = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (code == 0xc2 && next >= 0x80 && next < 0xa0) {
      // The C1 controls, in UTF-8.
      result += fmt::format("\\u{:04x}", next);
      ++i;
    } else if (code == '\f' || code == '\v') {
      // These are white space in a source.
      result += ' ';
    } else if ((code < 0x20 || code == 0x7f) && code != '\t' && code != '\n' &&
               (code != '\r' || next != '\n')) {
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace kernfit
