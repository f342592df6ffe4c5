#include "model/lowering/network.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/ops/workload_keys.h"

namespace kernfit::lowering {

using Kind = Network::Storage::Kind;

std::string input_name(std::size_t number) { return fmt::format("input{}", number); }

Value Network::add_storage(Kind kind, DType dtype, Shape shape) {
  require_indexable("tensor", {product(shape)});
  storages.push_back({kind, dtype, product(shape)});
  return {.dtype = dtype,
          .view = Strided::dense(std::move(shape)),
          .storage = storages.size() - 1,
          .stored = dtype};
}

Value Network::add_constant(HostTensor data) {
  Value value = add_storage(Kind::Constant, data.dtype, data.shape);
  storages.back().data = std::move(data);
  return value;
}

Value Network::add_input(std::string name, DType dtype, const Shape& shape) {
  Value value = add_storage(Kind::Input, dtype, shape);
  storages.back().number = inputs.size();
  inputs.push_back({std::move(name), dtype, shape});
  return value;
}

void Network::add_output(std::string name, const Value& value) {
  const bool is_whole = !value.formula && value.stored == value.dtype && value.view.is_dense() &&
                        storages[value.storage].kind == Kind::Activation && !storages[value.storage].is_cut &&
                        storages[value.storage].elements == product(value.shape());
  Storage& storage = storages[is_whole ? value.storage : compute(value, value.dtype, Kind::Output).storage];
  storage.kind = Kind::Output;
  storage.number = outputs.size();
  outputs.push_back({std::move(name), value.dtype, value.shape()});
  if (!value.count) return;
  // A slice may have lowered the capacity.
  const auto element = [open = *value.count,
                        capacity = value.shape()[value.count->axis]](const Index& /*place*/) {
    return min(expr::load(open.storage, DType::I32, 0), capacity);
  };
  outputs.back().count = {compute(Value::computed(DType::I32, {}, element), DType::I32, Kind::State).storage,
                          value.count->axis};
}

Value Network::compute(const Value& value, DType stored, Kind kind) {
  const Expr element = expr::variable("element", DType::I32);
  const Expr number = value.is_flat() ? value.reshaped({product(value.shape())}).at({element})
                                      : value.at(lowering::place_of(element, value.shape()));
  const auto code = std::make_shared<const expr::Code>(cast(number, stored));
  const bool is_constant = kind == Kind::Activation && reads_only_constants(*code);
  Value result = add_storage(is_constant ? Kind::Constant : kind, stored, value.shape());
  result.dtype = value.dtype;
  result.count = value.count;
  if (is_constant) {
    storages.back().code = code;
  } else if (product(value.shape()) > 0) {
    jobs.push_back(job_for(current_name, *code, result.storage));
  }
  return result;
}

bool Network::reads_only_constants(const expr::Code& code) const {
  return std::ranges::all_of(code.tensors(),
                             [&](StorageId id) { return storages[id].kind == Kind::Constant; });
}

Network::Job Network::job_for(std::string name, const expr::Code& code, StorageId output) const {
  Job job{.name = std::move(name), .buffers = {{"output", {output}}}};
  for (std::size_t i = 0; i < code.tensors().size(); ++i) job.buffers[input_name(i)] = {code.tensors()[i]};
  const DType stored = storages[output].dtype;
  job.formula = fmt::format(
      "  using Number = {};\n"
      "  static KF_DEVICE Number compute(int element, const char* const* inputs) {{\n{}  }}\n"
      "  static KF_DEVICE void store(char* output, int element, Number value) {{ {} }}\n",
      expr::cuda_type(stored), code.cuda(), expr::cuda_store(stored, "output", "element", "value"));
  return job;
}

Value Network::dense(const Value& value, DType stored) {
  if (value.formula || value.stored != stored || !value.view.is_dense()) return compute(value, stored);
  Storage& storage = storages[value.storage];
  // Kernels move 16 bytes at a time, and take the caller's buffers only from their start.
  const bool aligned =
      storage.kind == Kind::Activation ? place_of(value).byte % 16 == 0 : value.view.offset == 0;
  if (!aligned || (storage.kind == Kind::Constant && storage.elements != product(value.shape())))
    return compute(value, stored);
  storage.is_cut = storage.is_cut || value.view.offset != 0;
  return value;
}

}  // namespace kernfit::lowering
