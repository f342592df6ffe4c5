#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "core/json.h"

namespace kernfit {

/// What travels in one frame: "KFIT", the two lengths as 32-bit little-endian numbers, a JSON object, raw
/// bytes.
struct Message {
  Json head;
  std::string bytes;

  [[nodiscard]] bool has(std::string_view key) const { return head.as_object().contains(key); }
};

class ChannelError : public std::runtime_error {
 public:
  enum class Cause { Closed, TimedOut, Stopped, Malformed };

  ChannelError(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

constexpr std::string_view kFrameMagic = "KFIT";
constexpr std::size_t kMaxHeadBytes = std::size_t{64} << 20;
/// Room for a task's 256 MiB of input data, and its reference kernel.
constexpr std::size_t kMaxPayloadBytes = std::size_t{320} << 20;

struct FrameLimits {
  std::size_t head = kMaxHeadBytes;
  std::size_t payload = kMaxPayloadBytes;
};

/// Throws ChannelError for a message over the limits.
std::string encode_frame(const Message& message);

/// Reads frames from a stream that arrives in pieces of any size. Its memory grows with what has arrived,
/// never with what a header claims.
class FrameParser {
 public:
  void set_limits(FrameLimits limits) { limits_ = limits; }

  /// Takes bytes off the front of `bytes`, up to the end of a frame. Throws ChannelError as soon as the frame
  /// cannot be right; the parser is of no use after that.
  std::optional<Message> feed(std::string_view& bytes);

  /// How many bytes may be read without passing the end of the frame.
  [[nodiscard]] std::size_t wanted() const { return part_size_ - part_.size(); }
  [[nodiscard]] bool is_between_frames() const { return stage_ == Stage::Header && part_.empty(); }

 private:
  enum class Stage { Header, Head, Payload };
  static constexpr std::size_t kHeaderBytes = 12;

  void read_header();
  void read_head();
  void begin(Stage stage, std::size_t size);

  FrameLimits limits_;
  Stage stage_ = Stage::Header;
  std::string part_;
  std::size_t part_size_ = kHeaderBytes;
  std::size_t payload_size_ = 0;
  Json head_;
};

}  // namespace kernfit
