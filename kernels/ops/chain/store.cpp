#include "kernels/ops/chain/store.h"

#include "core/errors.h"
#include "kernels/ops/chain/families.h"
#include "kernels/ops/conv2d/routine.h"
#include "kernels/ops/matmul/matmul.h"
#include "kernels/ops/references.h"

namespace kernfit {
namespace {

WorkloadNames names_of(const Store& store) {
  const std::string_view layout = store.planar ? "nchw" : "nhwc";
  const std::string text =
      fmt::format("store:n={},c={},pixels={},dtype={},output={},layout={}", store.n, store.c, store.pixels,
                  to_string(store.dtype), to_string(store.output), layout);
  return {"store", text, text,
          fmt::format("store {}{}", to_string(store.output), store.planar ? " nchw" : "")};
}

class StoreOperation final : public Operation {
 public:
  explicit StoreOperation(const Store& store)
      : Operation(names_of(store), {store.dtype}, {}, store), store_(store) {}

  [[nodiscard]] Program program() const override { return loop_nest(buffers(), {}, {}); }

  [[nodiscard]] Check check(CheckKind /*kind*/, std::uint32_t seed) const override {
    return random_inputs({buffers().front()}, seed, 1, {0, last_places(store_.dtype) + 1e-5F});
  }

  [[nodiscard]] Reference reference() const override {
    return naive_reference(buffers(), {"kernels/ops/chain/store_reference.cuh",
                                       "store_element",
                                       store_.n * store_.pixels * store_.c,
                                       {{"c", store_.c},
                                        {"pixels", store_.pixels},
                                        {"planar", flag(store_.planar)},
                                        {"input", static_cast<int>(store_.dtype)}}});
  }

  [[nodiscard]] double expected(const HostInputs& inputs, std::int64_t index) const override {
    const auto& [n, c, pixels, dtype, output, planar] = store_;
    return inputs["input"](planar ? (index / pixels / c * pixels + index % pixels) * c + index / pixels % c
                                  : index);
  }

 private:
  [[nodiscard]] std::vector<Buffer> buffers() const {
    const auto& [n, c, pixels, dtype, output, planar] = store_;
    return {{"input", BufferRole::Input, dtype, {n, pixels, c}},
            {"output", BufferRole::Output, output, {n, planar ? c : pixels, planar ? pixels : c}}};
  }

  Store store_;
};

std::vector<Family> gemm_families(gemm::Gemm gemm, const Store& store) {
  if (gemm.batch > 1 || gemm.output.has_residual()) return {};
  gemm.output.dtype = store.output;
  gemm.output.vector = store.planar ? 1 : widest_vector(store.output, gemm.n);
  if (store.planar) {
    gemm.output.layout = "ChannelsFirst";
    gemm.output.layout_constants.push_back({"kPlanePixels", store.pixels});
  }
  return {mma_family(gemm), simt_family(gemm), mma_family(gemm, gemm::SplitK::InCluster), volta_family(gemm),
          half2_family(gemm)};
}

}  // namespace

OperationPtr make_store(const Store& store) {
  require_range("pixels", store.pixels, 1, kMostElements);
  require_sizes({{"n", store.n}, {"c", store.c}});
  require_indexable("output", {store.n, store.c, store.pixels});
  if (store.output != DType::F32 && store.output != store.dtype)
    throw InputError("key 'output' is f32 or the layer's own dtype");
  return std::make_shared<StoreOperation>(store);
}

OperationPtr parse_store(std::string_view text) {
  const WorkloadKeys keys(text, {"n", "c", "pixels", "dtype", "output", "layout"});
  return make_store({keys.integer("n", 1), keys.integer("c"), keys.integer("pixels"),
                     storage_type(keys.dtype("dtype")), storage_type(keys.dtype("output")),
                     keys.choice("layout", {"nhwc", "nchw"}) == 1});
}

chain::Kernels chain::store_kernels(Layers layers) {
  const Store* store = layers.size() == 2 ? layers[1]->shape<Store>() : nullptr;
  if (store == nullptr || size_of(layers[0]->roofline().dtype) == 1) return {};
  if (const Conv2d* conv = layers[0]->shape<Conv2d>())
    return {0, gemm_families(conv2d::gemm_of(*conv), *store)};
  if (const Matmul* matmul = layers[0]->shape<Matmul>();
      matmul != nullptr && matmul->packed && matmul->row_norm == 0)
    return {0, gemm_families(gemm_of(*matmul), *store)};
  if (layers[0]->op() != "layer_norm" || store->planar) return {};
  Family family = layers[0]->families().front();
  family.fit = [stored = element_member(store->output, "Stored"),
                fit = std::move(family.fit)](const Stage& stage) {
    Routine routine = fit(stage);
    routine.members += stored;
    return routine;
  };
  return {0, {std::move(family)}};
}

}  // namespace kernfit
