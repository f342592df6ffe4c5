#include "measure/net/tls_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>

#include "kernfit/errors.h"
#include "measure/rpc/frame.h"

namespace kernfit {
namespace {

constexpr std::string_view kIdentity = "kernfit";
/// OpenSSL's PSK callbacks allow only suites with SHA-256. ChaCha20 is for boards without AES instructions.
constexpr const char* kCipherSuites = "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256";

std::string openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

unsigned give_key(SSL* ssl, unsigned char* destination, unsigned capacity) {
  const auto& bytes = static_cast<const Key*>(SSL_get_app_data(ssl))->bytes;
  if (capacity < bytes.size()) return 0;
  std::ranges::copy(bytes, destination);
  return static_cast<unsigned>(bytes.size());
}

unsigned server_key(SSL* ssl, const char* identity, unsigned char* key, unsigned capacity) {
  return identity != nullptr && identity == kIdentity ? give_key(ssl, key, capacity) : 0;
}

unsigned client_key(SSL* ssl, const char* /*hint*/, char* identity, unsigned identity_capacity,
                    unsigned char* key, unsigned capacity) {
  if (identity_capacity <= kIdentity.size()) return 0;
  *std::ranges::copy(kIdentity, identity).out = '\0';
  return give_key(ssl, key, capacity);
}

SSL_CTX* make_context() {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, kCipherSuites) != 1) {
    throw EnvironmentError("OpenSSL does not offer TLS 1.3: " + openssl_error());
  }
  // Every connection proves the key afresh, and leaves nothing behind.
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  return context;
}

SSL* new_ssl() {
  static SSL_CTX* const context = make_context();
  return SSL_new(context);
}

}  // namespace

TlsSession::TlsSession(const Key& key, Role role) : key_(key), ssl_(new_ssl(), SSL_free) {
  if (!ssl_) throw EnvironmentError("cannot start TLS: " + openssl_error());
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_app_data(ssl_.get(), &key_);
  if (role == Role::Server) {
    // With no certificate, a server has no way to finish a handshake but the key.
    SSL_set_psk_server_callback(ssl_.get(), server_key);
    SSL_set_accept_state(ssl_.get());
    return;
  }
  // An impostor could ignore the key and show a certificate. No authority is trusted, so that fails.
  SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_psk_client_callback(ssl_.get(), client_key);
  SSL_set_connect_state(ssl_.get());
  decrypt({});
}

std::string TlsSession::decrypt(std::string_view received) {
  ERR_clear_error();
  if (!received.empty())
    BIO_write(SSL_get_rbio(ssl_.get()), received.data(), static_cast<int>(received.size()));
  std::string plain;
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record{};
  int count = 0;
  while ((count = SSL_read(ssl_.get(), record.data(), static_cast<int>(record.size()))) > 0)
    plain.append(record.data(), static_cast<std::size_t>(count));
  const int error = SSL_get_error(ssl_.get(), count);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_ZERO_RETURN) return plain;
  throw ChannelError(ChannelError::Cause::Malformed, "TLS: " + openssl_error());
}

void TlsSession::encrypt(std::string_view plain) {
  ERR_clear_error();
  if (SSL_write(ssl_.get(), plain.data(), static_cast<int>(plain.size())) <= 0)
    throw ChannelError(ChannelError::Cause::Closed, "TLS: " + openssl_error());
}

std::string TlsSession::take_output() {
  BIO* output = SSL_get_wbio(ssl_.get());
  std::string bytes(BIO_ctrl_pending(output), '\0');
  if (!bytes.empty()) BIO_read(output, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

bool TlsSession::is_established() const { return SSL_is_init_finished(ssl_.get()) == 1; }

}  // namespace kernfit
