#pragma once

#include <memory>

#include "measure/net/key.h"

struct ssl_st;

namespace kernfit {

/// One end of TLS 1.3 in which the key authenticates both ends, and no certificate is sent or accepted. An
/// ephemeral key exchange keeps recorded traffic secret even if the key leaks. It does no input or output.
class TlsSession {
 public:
  enum class Role { Client, Server };

  /// How every handshake begins.
  static constexpr char kFirstByte = 0x16;

  TlsSession(const Key& key, Role role);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  /// Throws ChannelError for a wrong key or altered bytes.
  std::string decrypt(std::string_view received);
  /// Only once established.
  void encrypt(std::string_view plain);
  /// What must go to the peer: the handshake's messages, an alert, or what was encrypted.
  std::string take_output();

  [[nodiscard]] bool is_established() const;

 private:
  Key key_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace kernfit
