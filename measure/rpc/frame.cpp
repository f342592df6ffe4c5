#include "measure/rpc/frame.h"

#include <fmt/format.h>

#include <array>
#include <boost/endian/conversion.hpp>

namespace kernfit {
namespace {

[[noreturn]] void refuse(const std::string& reason) {
  throw ChannelError(ChannelError::Cause::Malformed, reason);
}

void require_within(const FrameLimits& limits, std::size_t head, std::size_t payload) {
  if (head <= limits.head && payload <= limits.payload) return;
  refuse(fmt::format("a frame with {} bytes of JSON and {} of data is over the limit of {} and {}", head,
                     payload, limits.head, limits.payload));
}

void append_length(std::size_t length, std::string& frame) {
  std::array<unsigned char, 4> bytes{};
  boost::endian::store_little_u32(bytes.data(), static_cast<std::uint32_t>(length));
  frame.append(bytes.begin(), bytes.end());
}

}  // namespace

std::string encode_frame(const Message& message) {
  const std::string head = json_text(message.head);
  require_within({}, head.size(), message.bytes.size());
  std::string frame(kFrameMagic);
  append_length(head.size(), frame);
  append_length(message.bytes.size(), frame);
  frame.reserve(frame.size() + head.size() + message.bytes.size());
  frame.append(head).append(message.bytes);
  return frame;
}

std::optional<Message> FrameParser::feed(std::string_view& bytes) {
  while (true) {
    const std::string_view piece = bytes.substr(0, wanted());
    part_ += piece;
    bytes.remove_prefix(piece.size());
    if (stage_ == Stage::Header && !part_.starts_with(kFrameMagic.substr(0, part_.size())))
      refuse("the peer does not speak kernfit's protocol");
    if (wanted() > 0) return std::nullopt;
    if (stage_ == Stage::Payload) break;
    stage_ == Stage::Header ? read_header() : read_head();
  }
  Message message{std::move(head_), std::move(part_)};
  begin(Stage::Header, kHeaderBytes);
  return message;
}

void FrameParser::read_header() {
  const auto* lengths = reinterpret_cast<const unsigned char*>(part_.data() + kFrameMagic.size());
  const std::size_t head_size = boost::endian::load_little_u32(lengths);
  payload_size_ = boost::endian::load_little_u32(lengths + 4);
  require_within(limits_, head_size, payload_size_);
  begin(Stage::Head, head_size);
}

void FrameParser::read_head() {
  try {
    head_ = parse_json(part_);
  } catch (const std::exception&) {
    head_ = nullptr;
  }
  if (!head_.is_object()) refuse("a frame's head is no JSON object");
  begin(Stage::Payload, payload_size_);
}

void FrameParser::begin(Stage stage, std::size_t size) {
  stage_ = stage;
  part_.clear();
  part_size_ = size;
}

}  // namespace kernfit
