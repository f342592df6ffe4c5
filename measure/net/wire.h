#pragma once

#include "measure/net/tls_session.h"
#include "measure/rpc/link.h"

namespace kernfit {

/// Turns messages into the bytes of a connection and back, in the clear or through TLS. It does no input or
/// output, so the server's event loop and the tuner's threads both use it. Members throw ChannelError.
class Wire {
 public:
  void secure(const Key& key, TlsSession::Role role) { tls_ = std::make_unique<TlsSession>(key, role); }
  [[nodiscard]] bool is_in_handshake() const { return tls_ && !tls_->is_established(); }

  FrameParser& parser() { return parser_; }

  /// The messages that these bytes complete.
  std::vector<Message> receive(std::string_view bytes);

  /// Marks each message but the last with "more".
  void send(Batch batch);
  std::string take_output();

 private:
  std::unique_ptr<TlsSession> tls_;
  FrameParser parser_;
  std::string output_;
};

}  // namespace kernfit
