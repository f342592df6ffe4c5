#include "runtime/session.h"

#include <algorithm>
#include <bit>
#include <random>

#include "core/strided.h"
#include "core/text.h"

namespace kernfit {
namespace {

using Region = Bundle::Region;

constexpr std::uintptr_t kWidestAccess = 16;

void require_memory(Device& device, std::int64_t bytes) {
  if (const auto shortage = check_free_memory(device, bytes, "the model needs"))
    throw EnvironmentError(shortage->findings.front().message);
}

void require_buffers(const std::vector<Bundle::Tensor>& tensors, const void* const* buffers,
                     std::uintptr_t alignment) {
  for (const Bundle::Tensor& tensor : tensors) {
    const auto address = buffers != nullptr ? reinterpret_cast<std::uintptr_t>(*buffers++) : 0;
    if (buffers == nullptr || (address == 0 && tensor.bytes() > 0) || address % alignment != 0)
      throw input_error("the buffer of '{}' is {}", printable(tensor.name),
                        address == 0 ? "null" : "not aligned to 16 bytes");
  }
}

}  // namespace

void require_suited(const Bundle& bundle, const DeviceReport& device) {
  const std::int64_t arch = device.properties.at("arch");
  const std::int64_t sm_count = device.properties.at("sm_count");
  if (arch != bundle.arch ||
      (!bundle.device.empty() && (device.name != bundle.device || sm_count != bundle.sm_count))) {
    const std::string measured =
        bundle.device.empty() ? "" : fmt::format("{}, {} SMs, ", printable(bundle.device), bundle.sm_count);
    throw environment_error(
        "the bundle is for {} ({}sm_{}), and this GPU is {} ({} SMs, sm_{}); tune and build for this one",
        printable(bundle.target), measured, bundle.arch, device.name, sm_count, arch);
  }
  if (bundle.cuda / 1000 > device.driver_version / 1000)
    throw environment_error(
        "the bundle was compiled with CUDA {}, and the driver runs only {}; update the driver, "
        "or tune and build with --remote",
        cuda_version_text(bundle.cuda), cuda_version_text(device.driver_version));
}

HostTensor random_tensor(const Bundle::Tensor& wanted) {
  std::mt19937 random(1);
  HostTensor tensor{wanted.dtype, wanted.shape};
  for (std::int64_t left = tensor.elements(); left > 0; --left)
    tensor.append(static_cast<double>(random()) * 0x1p-32);
  return tensor;
}

Session::Memory Session::allocate(Device& device, std::int64_t bytes) {
  require_memory(device, bytes);
  return {std::bit_cast<void*>(device.allocate(std::max<std::int64_t>(bytes, 1))),
          [&device](void* address) { device.release(std::bit_cast<DeviceAddress>(address)); }};
}

std::shared_ptr<const Session::Loaded> Session::load(Bundle bundle, Device& device) {
  require_memory(device, bundle.device_bytes());
  Loaded loaded{.weights = allocate(device, bundle.weights.size)};
  device.write(std::bit_cast<DeviceAddress>(loaded.weights.get()),
               std::as_bytes(std::span(bundle.bytes_of(bundle.weights))));
  for (const Bundle::Module& module : bundle.modules)
    loaded.modules.push_back(
        device.load({bundle.source_of(module), std::string(bundle.bytes_of(module.cubin))}));
  const auto kernel_of = [&](const Bundle::Step& step) {
    return loaded.modules[step.module]->kernel(step.launch.kernel, step.launch.dynamic_shared);
  };
  for (const Bundle* shape : bundle.all_shapes()) {
    loaded.kernels.push_back(mapped(shape->steps, [&](const Bundle::Step& step) {
      std::vector<void*> kernels = mapped(step.variants, kernel_of);
      kernels.push_back(kernel_of(step));
      return kernels;
    }));
  }
  loaded.bundle = std::move(bundle);
  loaded.bundle.data = {};
  loaded.bundle.owner.reset();
  return std::make_shared<const Loaded>(std::move(loaded));
}

Session::Session(Bundle bundle, Device& device) : Session(load(std::move(bundle), device), device) {}

Session::Session(std::shared_ptr<const Loaded> loaded, Device& device)
    : loaded_(std::move(loaded)),
      device_(device),
      memory_(allocate(device, whole().arena_bytes + whole().state_bytes)) {
  const auto arena = std::bit_cast<DeviceAddress>(memory_.get());
  const BoundSteps::Starts starts = {std::bit_cast<DeviceAddress>(loaded_->weights.get()), arena,
                                     arena + static_cast<DeviceAddress>(whole().arena_bytes)};
  device_.set_bytes(starts.back(), 0, whole().state_bytes);
  for (const Bundle* shape : whole().all_shapes()) {
    shapes_.push_back(
        std::make_unique<BoundSteps>(*shape, loaded_->kernels[shapes_.size()], starts, device_));
    sizes_.resize(std::max(sizes_.size(), shape->ranges.size()));
  }
  current_ = shapes_.front().get();
}

std::unique_ptr<Session> Session::sibling() const {
  return std::unique_ptr<Session>(new Session(loaded_, device_));
}

void Session::set_shapes(InputShapes shapes) {
  for (std::size_t i = 0; i < whole().inputs.size(); ++i) {
    if (shapes == nullptr || (shapes[i] == nullptr && !whole().inputs[i].shape.empty()))
      throw input_error("the shape of '{}' is null", printable(whole().inputs[i].name));
  }
  for (std::size_t i = 0; i < shapes_.size(); ++i) {
    const Bundle& largest = i == 0 ? whole() : whole().other_shapes[i - 1];
    const auto sizes = std::span(sizes_).first(largest.ranges.size());
    if (!takes(largest, shapes, sizes)) continue;
    current_ = shapes_[i].get();
    return current_->resize(sizes);
  }
  refuse_shapes(whole(), shapes);
}

void Session::bind(const void* const* inputs, void* const* outputs, void* stream) {
  require_buffers(bundle().inputs, inputs, kWidestAccess);
  require_buffers(bundle().outputs, outputs, kWidestAccess);
  // The shapes share the arena.
  if (launched_ != nullptr && launched_ != current_ && stream != stream_) launched_->graph().wait();
  current_->bind(inputs, outputs);
  launched_ = current_;
  stream_ = stream;
}

void Session::run(const void* const* inputs, void* const* outputs, void* stream) {
  bind(inputs, outputs, stream);
  current_->graph().launch(stream);
}

void Session::run_by_layer(const Observer& observe) {
  const std::vector<Bundle::Step>& steps = bundle().steps;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    device_.launch(calls()[step]);
    const std::size_t layer = steps[step].layer;
    if (step + 1 == steps.size() || steps[step + 1].layer != layer) observe(bundle().layers[layer]);
  }
}

void Session::add_staging() {
  const std::size_t inputs = whole().inputs.size();
  for (std::size_t next = staged_.size(); next < inputs + whole().outputs.size(); ++next) {
    std::int64_t bytes = 0;
    for (const Bundle* shape : whole().all_shapes())
      bytes = std::max(bytes, (next < inputs ? shape->inputs[next] : shape->outputs[next - inputs]).bytes());
    staged_.push_back(staging_.emplace_back(allocate(device_, bytes)).get());
  }
}

HostTensor Session::read(const Bundle::Operand& operand) {
  HostTensor tensor{operand.dtype,
                    {operand.elements},
                    std::string(static_cast<std::size_t>(operand.span() * size_of(operand.dtype)), '\0')};
  const std::size_t first = operand.place.region == Region::Output ? bundle().inputs.size() : 0;
  const DeviceAddress address =
      operand.place.region == Region::Input || operand.place.region == Region::Output
          ? std::bit_cast<DeviceAddress>(staged_.at(first + static_cast<std::size_t>(operand.place.value)))
          : current_->address_of(operand.place);
  device_.read(address, std::as_writable_bytes(std::span(tensor.bytes)));
  if (operand.pitch == 0) return tensor;
  return gather(tensor, {{operand.elements / operand.channels, operand.channels}, {operand.pitch, 1}});
}

void Session::run_host(const void* const* inputs, void* const* outputs, const Observer& observe) {
  require_buffers(bundle().inputs, inputs, 1);
  require_buffers(bundle().outputs, outputs, 1);
  const std::size_t count = bundle().inputs.size();
  add_staging();
  for (std::size_t i = 0; i < count; ++i) {
    device_.write(
        std::bit_cast<DeviceAddress>(staged_[i]),
        {static_cast<const std::byte*>(inputs[i]), static_cast<std::size_t>(bundle().inputs[i].bytes())});
  }
  bind(staged_.data(), staged_.data() + count, nullptr);
  observe ? run_by_layer(observe) : current_->graph().launch(nullptr);
  current_->graph().wait();
  check_sizes();
  for (std::size_t i = 0; i < bundle().outputs.size(); ++i) {
    device_.read(
        std::bit_cast<DeviceAddress>(staged_[count + i]),
        {static_cast<std::byte*>(outputs[i]), static_cast<std::size_t>(bundle().outputs[i].bytes())});
  }
}

std::vector<HostTensor> Session::run_host(const std::vector<HostTensor>& inputs, const Observer& observe) {
  for (std::size_t i = 0; i < whole().inputs.size(); ++i) {
    const Bundle::Tensor& wanted = whole().inputs[i];
    const HostTensor& input = inputs.at(i);
    if (input.dtype != wanted.dtype || input.shape.size() != wanted.shape.size() ||
        (whole().has_one_shape() && input.shape != wanted.shape))
      throw input_error("the input '{}' must be {} {}, not {}", printable(wanted.name),
                        to_string(wanted.dtype), shape_text(wanted, whole().ranges), input.type_text());
  }
  if (!inputs.empty())
    set_shapes(mapped(inputs, [](const HostTensor& input) { return input.shape.data(); }).data());
  const auto given =
      mapped(inputs, [](const HostTensor& input) -> const void* { return input.bytes.data(); });
  auto outputs = mapped(bundle().outputs, [](const Bundle::Tensor& output) {
    return HostTensor{output.dtype, output.shape,
                      std::string(static_cast<std::size_t>(output.bytes()), '\0')};
  });
  run_host(given.data(),
           mapped(outputs, [](HostTensor& output) -> void* { return output.bytes.data(); }).data(), observe);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (bundle().outputs[i].open_axis < 0) continue;
    Strided filled = Strided::dense(outputs[i].shape);
    filled.shape[static_cast<std::size_t>(bundle().outputs[i].open_axis)] = count(i);
    outputs[i] = gather(outputs[i], filled);
  }
  return outputs;
}

double Session::time_us(std::int64_t runs) { return current_->graph().time_us(runs); }

DeviceAddress Session::count_address(std::size_t output) const {
  return current_->address_of({Region::State, bundle().outputs.at(output).count_offset});
}

std::int32_t Session::state_word(std::int64_t offset) {
  std::int32_t value = 0;
  current_->graph().wait();
  device_.read(current_->address_of({Region::State, offset}), std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

void Session::check_sizes() {
  const std::int32_t broken = bundle().guards.empty() ? 0 : state_word(bundle().status_offset);
  if (broken != 0)
    throw input_error("the model has no valid outputs for these inputs: {}",
                      printable(bundle().guards.at(static_cast<std::size_t>(broken - 1))));
}

std::int64_t Session::count(std::size_t output) {
  check_sizes();
  return state_word(bundle().outputs.at(output).count_offset);
}

}  // namespace kernfit
