#pragma once

#include "interop/onnxruntime/gpu.h"
#include "interop/onnxruntime/ort.h"
#include "runtime/session.h"

namespace kernfit::ort {

/// Where a bundle's inputs and outputs are among those of the node that it stands for.
struct Wiring {
  struct Port {
    std::size_t index = 0;
    /// ONNX's number for its element type.
    int type = 0;
  };

  /// The names are the graph's, in the bundle's order.
  Wiring(const OrtNode* fused, const std::vector<std::string>& input_names,
         const std::vector<std::string>& output_names);

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

std::span<const std::int64_t> shape_of(const OrtValue* tensor);

/// A bundle on a GPU or in the emulator, over ONNX Runtime's tensors. One thread at a time may run it.
class LoadedBundle {
 public:
  /// `gpu` holds the tensors. It is null where they are on the host, which only the emulator takes.
  LoadedBundle(Bundle bundle, Wiring wiring, std::shared_ptr<Gpu> gpu, bool emulate);
  ~LoadedBundle();
  LoadedBundle(const LoadedBundle&) = delete;
  LoadedBundle& operator=(const LoadedBundle&) = delete;

  /// On a GPU, the run may still be under way on the default stream.
  void run(OrtKernelContext* context);

 private:
  void take_inputs(OrtKernelContext* context);
  void run_on_gpu(OrtKernelContext* context);
  void run_emulated(OrtKernelContext* context);
  OrtValue* output(OrtKernelContext* context, std::size_t index,
                   const std::vector<std::int64_t>& shape) const;
  void give(OrtKernelContext* context, std::size_t index, const HostTensor& tensor) const;
  void give_trimmed(OrtKernelContext* context, std::size_t index);

  Wiring wiring_;
  std::shared_ptr<Gpu> gpu_;
  bool is_emulated_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Session> session_;
  // Those of the present run.
  std::vector<const OrtValue*> values_;
  std::vector<const std::int64_t*> shapes_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  /// ONNX Runtime leaves on the host what the CPU has computed, or reads too.
  std::map<std::size_t, std::shared_ptr<void>> uploaded_;
  /// An output whose size depends on the data is written here first, since ONNX Runtime allocates by size.
  std::map<std::size_t, std::shared_ptr<void>> untrimmed_;
};

}  // namespace kernfit::ort
