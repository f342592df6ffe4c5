#include "measure/net/wire.h"

namespace kernfit {

std::vector<Message> Wire::receive(std::string_view bytes) {
  const std::string decrypted = tls_ ? tls_->decrypt(bytes) : "";
  if (tls_) bytes = decrypted;
  std::vector<Message> messages;
  while (std::optional<Message> message = parser_.feed(bytes)) messages.push_back(std::move(*message));
  return messages;
}

void Wire::send(Batch batch) {
  for (Message& message : batch) {
    if (&message != &batch.back()) message.head.as_object()["more"] = true;
    const std::string frame = encode_frame(message);
    if (tls_) {
      tls_->encrypt(frame);
    } else {
      output_ += frame;
    }
  }
}

std::string Wire::take_output() { return tls_ ? tls_->take_output() : std::exchange(output_, {}); }

}  // namespace kernfit
