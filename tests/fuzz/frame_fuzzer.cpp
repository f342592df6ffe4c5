// Links: kernfit_server

#include <cstdlib>

#include "measure/server/session.h"

namespace {

using namespace kernfit;

/// The frames that a parser finds when the bytes come in pieces of this size, then its error.
std::string frames_in(std::string_view bytes, std::size_t piece_size) {
  FrameParser parser;
  std::string found;
  try {
    for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
      std::string_view piece = bytes.substr(at, piece_size);
      while (const std::optional<Message> message = parser.feed(piece)) found += encode_frame(*message);
    }
  } catch (const ChannelError& error) {
    found += error.what();
  }
  return found;
}

/// Whether the session ever asked for work to be done.
bool is_served(std::string_view bytes, std::size_t piece_size, const std::optional<Key>& key) {
  Session session(key);
  bool served = false;
  for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
    if (const std::optional<Batch> batch = session.receive(bytes.substr(at, piece_size))) {
      served = true;
      session.answer(
          {{JsonObject{{"type", type_of(batch->back())}, {"limit", limit_of(batch->back()).count()}}}});
    }
  }
  session.end_input();
  session.take_output();
  return served;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view bytes(data, size);
  const std::size_t piece_size = size % 7 + 1;
  if (frames_in(bytes, piece_size) != frames_in(bytes, size + 1)) std::abort();
  is_served(bytes, piece_size, std::nullopt);
  if (is_served(bytes, piece_size, Key{{1}})) std::abort();
  return 0;
}
