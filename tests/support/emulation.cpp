#include "tests/support/emulation.h"

#include <fmt/format.h>

#include <bit>

#include "core/json.h"
#include "measure/emulate/emulated_device.h"
#include "tuner/graph/node_context.h"

namespace kernfit::test {
namespace {

/// The bits of a value in a type, rounded to nearest even.
std::uint32_t encode(DType dtype, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (dtype == DType::F16) return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  return dtype == DType::Bf16 ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : bits;
}

float decode(DType dtype, std::uint32_t bits) {
  if (dtype == DType::F16) return std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits));
  return std::bit_cast<float>(dtype == DType::Bf16 ? bits << 16 : bits);
}

float packed_value(const Packing& packing, const Fill& source, const Shape& place) {
  Shape from(packing.view.size());
  for (std::size_t i = 0; i < place.size(); ++i) {
    from[static_cast<std::size_t>(packing.dims[i].axis)] += place[i] * packing.dims[i].step;
  }
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] >= packing.view[axis]) return 0;
    index = index * packing.view[axis] + from[axis];
  }
  return source.at(index);
}

void initialise(Device& device, const Buffer& buffer, DeviceAddress address, const Check& check) {
  device.set_bytes(address, buffer.role == BufferRole::Zeroed ? 0 : GuardedBuffer::kPoison, buffer.bytes());
  if (buffer.role != BufferRole::Input && !buffer.packing) return;
  const Fill& fill = check.fills.at(buffer.packing ? buffer.packing->source : buffer.name);
  const auto size = static_cast<std::size_t>(size_of(buffer.dtype));
  std::int64_t index = 0;
  for_each_place(buffer.shape, [&](const Shape& place) {
    const std::uint32_t bits =
        encode(buffer.dtype, buffer.packing ? packed_value(*buffer.packing, fill, place) : fill.at(index));
    device.write(address + static_cast<std::size_t>(index++) * size,
                 std::as_bytes(std::span(&bits, 1)).first(size));
  });
}

std::string compare(Device& device, const Buffer& buffer, DeviceAddress address,
                    const std::vector<float>& expected, const Tolerance& tolerance) {
  const auto size = static_cast<std::size_t>(size_of(buffer.dtype));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    std::uint32_t bits = 0;
    device.read(address + i * size, std::as_writable_bytes(std::span(&bits, 1)).first(size));
    const float value = decode(buffer.dtype, bits);
    if (!tolerance.accepts(value, expected[i]))
      return fmt::format("element {} is {}, not {}", i, value, expected[i]);
  }
  return "";
}

}  // namespace

std::string emulate(const Operation& operation, const Emitted& emitted, const Target& target,
                    CheckKind kind) {
  const Check check = operation.check(kind, 1);
  EmulatedDevice device(target);
  std::map<std::string, DeviceAddress> addresses;
  for (const Buffer& buffer : emitted.plan.buffers) {
    initialise(device, buffer, addresses[buffer.name] = device.allocate(buffer.bytes()), check);
  }
  const Buffer& output = *std::ranges::find(emitted.plan.buffers, BufferRole::Output, &Buffer::role);
  std::vector<float> expected(static_cast<std::size_t>(output.elements()));
  for (std::int64_t index = 0; float& value : expected) {
    value =
        decode(output.dtype, encode(output.dtype, static_cast<float>(operation.expected(check, index++))));
  }

  const std::unique_ptr<Module> module = device.load({emitted.source});
  for (const auto order : {emulate::ThreadOrder::Forward, emulate::ThreadOrder::Backward}) {
    device.set_order(order);
    // Zeroed buffers are left as the first run left them, which must be zero.
    for (const Buffer& buffer : emitted.plan.buffers) {
      if (buffer.role == BufferRole::Output || buffer.role == BufferRole::Scratch)
        initialise(device, buffer, addresses[buffer.name], check);
    }
    try {
      for (const Launch& launch : emitted.plan.launches) {
        Call call{module->kernel(launch.kernel, launch.dynamic_shared), launch.grid, launch.block,
                  launch.dynamic_shared};
        for (const std::string& name : launch.arguments) call.add(addresses.at(name));
        device.launch(call);
      }
    } catch (const DeviceError& error) {
      return error.what();
    }
    std::string failure = compare(device, output, addresses[output.name], expected, check.tolerance);
    if (!failure.empty()) return failure;
  }
  return "";
}

Emitted emit_or_throw(const Operation& operation, const Schedule& schedule, const Target& target) {
  Outcome<Emitted> outcome = emit_schedule(operation, schedule, target);
  if (const auto* rejection = std::get_if<Rejection>(&outcome))
    throw std::logic_error(json_text(to_json(rejection->findings)));
  return std::get<Emitted>(std::move(outcome));
}

}  // namespace kernfit::test
