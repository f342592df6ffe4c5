#pragma once

// How ONNX Runtime allocates and copies tensors on the provider's GPUs.

#include "interop/onnxruntime/gpu.h"
#include "interop/onnxruntime/ort.h"

namespace kernfit::ort {

constexpr std::uint32_t kNvidia = 0x10de;

/// By their CUDA ordinals.
using Gpus = std::vector<std::shared_ptr<Gpu>>;

/// It is what ONNX Runtime calls "cuda", so that I/O binding takes PyTorch's and CuPy's pointers.
Owned<OrtMemoryInfo> memory_info_of(const Gpu& gpu);

OrtAllocator* new_allocator(std::shared_ptr<Gpu> gpu);
void delete_allocator(OrtAllocator* allocator);

/// ONNX Runtime releases it through itself.
OrtDataTransferImpl* new_data_transfer(Gpus gpus);

bool is_on_host(const OrtValue* value);

}  // namespace kernfit::ort
