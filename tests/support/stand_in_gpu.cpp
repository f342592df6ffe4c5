#include "tests/support/stand_in_gpu.h"

#include "core/arithmetic.h"
#include "core/hash.h"
#include "measure/rpc/messages.h"
#include "tests/support/onnx_text.h"
#include "tests/support/test_board.h"

namespace kernfit::test {

void use_test_driver(Workspace& here, const std::string& settings) {
  here.set("LD_LIBRARY_PATH", test_driver() + ":" + environment("LD_LIBRARY_PATH"));
  here.set("KERNFIT_NVRTC", test_nvrtc());
  here.write("test-gpu", "uuid=" + unique_token().substr(0, 8) + "\n" + settings);
}

void save_zeros(const Workspace& here, const std::string& name, DType dtype,
                const std::vector<std::int64_t>& shape) {
  write_npy(here.path(name),
            {dtype, shape, std::string(static_cast<std::size_t>(size_of(dtype) * product(shape)), '\0')});
}

void save_zero_model(const Workspace& here, const std::string& name) {
  const std::string model =
      save_model(here, R"((float[1, 64, 1, 1] input, float[64, 64, 1, 1] w) => (float[1, 64, 2, 2] y) {
    y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (input, w) })",
                 "zeros.data");
  std::filesystem::rename(model, here.path(name));
  here.write("zeros.data", std::string(sizeof(float) * 64 * 64, '\0'));
}

}  // namespace kernfit::test
