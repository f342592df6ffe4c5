#include "interop/onnxruntime/loaded_bundle.h"

#include <algorithm>

#include "core/strided.h"
#include "core/text.h"
#include "interop/emulator/emulator.h"
#include "interop/onnxruntime/device_memory.h"
#include "interop/onnxruntime/graph.h"

namespace kernfit::ort {
namespace {

const std::map<int, DType> kTypes = {{ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, DType::F32},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, DType::F16},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, DType::Bf16},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, DType::F64},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, DType::I8},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, DType::U8},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, DType::I16},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, DType::U16},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, DType::I32},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, DType::U32},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, DType::I64},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, DType::U64},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, DType::Bool},
                                     {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN, DType::F8}};

std::vector<Wiring::Port> ports_of(const Values& values, const std::vector<std::string>& names) {
  return mapped(names, [&](const std::string& name) {
    const auto found =
        std::ranges::find(values, name, [](const OrtValueInfo* value) { return name_of(value); });
    if (found == values.end())
      throw environment_error("ONNX Runtime does not pass '{}' to the provider", printable(name));
    return Wiring::Port{static_cast<std::size_t>(found - values.begin()), element_type_of(*found)};
  });
}

/// A bundle that does not belong to its node would write past a tensor's end.
void require_like(const std::vector<Bundle::Tensor>& tensors, const std::vector<Wiring::Port>& ports) {
  if (tensors.size() != ports.size())
    throw InputError("the bundle has other inputs or outputs than its node in the model");
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!kTypes.contains(ports[i].type) || kTypes.at(ports[i].type) != tensors[i].dtype)
      throw input_error("the bundle has '{}' as {}, and the model as ONNX's type {}",
                        printable(tensors[i].name), to_string(tensors[i].dtype), ports[i].type);
  }
}

std::size_t size_in_bytes(const Bundle::Tensor& tensor) { return static_cast<std::size_t>(tensor.bytes()); }

/// Room for an input or an output at its largest.
std::shared_ptr<void> allocate_for(const Bundle& bundle, std::vector<Bundle::Tensor> Bundle::* tensors,
                                   std::size_t index, const std::shared_ptr<Gpu>& gpu) {
  std::size_t bytes = 0;
  for (const Bundle* shape : bundle.all_shapes())
    bytes = std::max(bytes, size_in_bytes((shape->*tensors)[index]));
  return {gpu->allocate(bytes), [gpu](void* block) { gpu->release(block); }};
}

}  // namespace

Wiring::Wiring(const OrtNode* fused, const std::vector<std::string>& input_names,
               const std::vector<std::string>& output_names)
    : inputs(ports_of(inputs_of(fused), input_names)), outputs(ports_of(outputs_of(fused), output_names)) {
  if (outputs.size() != outputs_of(fused).size())
    throw EnvironmentError("ONNX Runtime asks the provider for an output that it has not claimed");
}

std::span<const std::int64_t> shape_of(const OrtValue* tensor) {
  ONNXTensorElementDataType type{};
  const std::int64_t* shape = nullptr;
  std::size_t rank = 0;
  check(api().GetTensorElementTypeAndShapeDataReference(tensor, &type, &shape, &rank));
  return {shape, rank};
}

LoadedBundle::LoadedBundle(Bundle bundle, Wiring wiring, std::shared_ptr<Gpu> gpu, bool emulate)
    : wiring_(std::move(wiring)),
      gpu_(std::move(gpu)),
      is_emulated_(emulate),
      device_(emulate ? open_emulator(bundle) : gpu_->device()),
      values_(wiring_.inputs.size()),
      shapes_(wiring_.inputs.size()),
      inputs_(wiring_.inputs.size()),
      outputs_(wiring_.outputs.size()) {
  require_like(bundle.inputs, wiring_.inputs);
  require_like(bundle.outputs, wiring_.outputs);
  const DeviceScope scope(*device_);
  if (!emulate) require_suited(bundle, device_->report());
  for (std::size_t i = 0; !emulate && i < bundle.outputs.size(); ++i) {
    if (bundle.outputs[i].open_axis >= 0) untrimmed_[i] = allocate_for(bundle, &Bundle::outputs, i, gpu_);
  }
  session_ = std::make_unique<Session>(std::move(bundle), *device_);
}

LoadedBundle::~LoadedBundle() {
  try {
    const DeviceScope scope(*device_);
    if (!is_emulated_) gpu_->wait(nullptr);
    session_.reset();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): at exit, the driver may have gone first
  }
}

void LoadedBundle::run(OrtKernelContext* context) {
  const DeviceScope scope(*device_);
  take_inputs(context);
  is_emulated_ ? run_emulated(context) : run_on_gpu(context);
}

void LoadedBundle::take_inputs(OrtKernelContext* context) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Bundle::Tensor& wanted = session_->whole().inputs[i];
    values_[i] = get<const OrtValue*>(api().KernelContext_GetInput, context, wiring_.inputs[i].index);
    const std::span<const std::int64_t> shape = shape_of(values_[i]);
    if (shape.size() != wanted.shape.size())
      throw input_error("'{}' must have {} axes, not {}", printable(wanted.name), wanted.shape.size(),
                        shape.size());
    shapes_[i] = shape.data();
    inputs_[i] = get<const void*>(api().GetTensorData, values_[i]);
  }
  if (!shapes_.empty()) session_->set_shapes(shapes_.data());
  for (std::size_t i = 0; gpu_ && i < values_.size(); ++i) {
    if (!is_on_host(values_[i])) continue;
    std::shared_ptr<void>& block = uploaded_[i];
    if (!block) block = allocate_for(session_->whole(), &Bundle::inputs, i, gpu_);
    gpu_->upload(block.get(), inputs_[i], size_in_bytes(session_->bundle().inputs[i]));
    inputs_[i] = block.get();
  }
}

OrtValue* LoadedBundle::output(OrtKernelContext* context, std::size_t index,
                               const std::vector<std::int64_t>& shape) const {
  return get<OrtValue*>(api().KernelContext_GetOutput, context, wiring_.outputs[index].index, shape.data(),
                        shape.size());
}

void LoadedBundle::run_on_gpu(OrtKernelContext* context) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i] =
        untrimmed_.contains(i)
            ? untrimmed_.at(i).get()
            : get<void*>(api().GetTensorMutableData, output(context, i, session_->bundle().outputs[i].shape));
  }
  // Beside a provider with streams of its own on this GPU, the inputs are ready only on that one's stream.
  auto* foreign = get<void*>(api().KernelContext_GetGPUComputeStream, context);
  if (foreign != nullptr) gpu_->wait(foreign);
  session_->run(inputs_.data(), outputs_.data(), nullptr);
  if (foreign != nullptr) gpu_->wait(nullptr);
  session_->check_sizes();
  for (const auto& entry : untrimmed_) give_trimmed(context, entry.first);
}

void LoadedBundle::give_trimmed(OrtKernelContext* context, std::size_t index) {
  const Bundle::Tensor& whole = session_->bundle().outputs[index];
  Strided filled = Strided::dense(whole.shape);
  filled.shape[static_cast<std::size_t>(whole.open_axis)] = session_->count(index);
  if (filled.is_dense()) {
    OrtValue* value = output(context, index, filled.shape);
    gpu_->copy(get<void*>(api().GetTensorMutableData, value), outputs_[index],
               get<std::size_t>(api().GetTensorSizeInBytes, value));
    return;
  }
  HostTensor tensor{whole.dtype, whole.shape, std::string(size_in_bytes(whole), '\0')};
  gpu_->download(tensor.bytes.data(), outputs_[index], tensor.bytes.size());
  give(context, index, gather(tensor, filled));
}

void LoadedBundle::give(OrtKernelContext* context, std::size_t index, const HostTensor& tensor) const {
  OrtValue* value = output(context, index, tensor.shape);
  auto* place = get<void*>(api().GetTensorMutableData, value);
  if (is_on_host(value)) {
    std::ranges::copy(tensor.bytes, static_cast<char*>(place));
  } else {
    gpu_->upload(place, tensor.bytes.data(), tensor.bytes.size());
  }
}

void LoadedBundle::run_emulated(OrtKernelContext* context) {
  std::vector<HostTensor> tensors;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Bundle::Tensor& input = session_->bundle().inputs[i];
    std::string bytes(size_in_bytes(input), '\0');
    if (!gpu_) {
      std::copy_n(static_cast<const char*>(inputs_[i]), bytes.size(), bytes.data());
    } else {
      gpu_->download(bytes.data(), inputs_[i], bytes.size());
    }
    tensors.push_back({input.dtype, input.shape, std::move(bytes)});
  }
  for (std::size_t i = 0; const HostTensor& tensor : session_->run_host(tensors)) give(context, i++, tensor);
}

}  // namespace kernfit::ort
