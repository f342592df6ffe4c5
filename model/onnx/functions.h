#pragma once

namespace onnx {
class ModelProto;
}

namespace kernfit {

/// Replaces each call of one of the model's own functions by its body. Throws InputError where functions nest
/// too deeply, as one that calls itself does, or where the model would grow too large.
void inline_functions(onnx::ModelProto& model);

}  // namespace kernfit
