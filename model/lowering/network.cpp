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
                        storages[value.storage].kind == Kind::Activation &&
                        storages[value.storage].elements == product(value.shape());
  // Kernels take the caller's buffers only from their start.
  const bool is_cut = std::ranges::any_of(jobs, [&](const Job& job) {
    return std::ranges::any_of(job.buffers, [&](const auto& buffer) {
      return buffer.second.storage == value.storage && buffer.second.byte != 0;
    });
  });
  Storage& storage = storages[is_whole && !is_cut ? value.storage : compute(value).storage];
  storage.kind = Kind::Output;
  storage.number = outputs.size();
  outputs.push_back({std::move(name), value.dtype, value.shape()});
  if (!value.count) return;
  // A slice may have lowered the capacity.
  const auto element = [open = *value.count, capacity = value.shape()[value.count->axis]](
                           Code& code, const Index& /*place*/) {
    return code.let(DType::I32, "kf::smaller({}, {}ll)", code.load(open.storage, DType::I32, "0"), capacity);
  };
  outputs.back().count = {compute(Value::computed(DType::I32, {}, element), DType::I32, Kind::State).storage,
                          value.count->axis};
}

Value Network::compute(const Value& value, DType stored, Kind kind) {
  Value result = add_storage(kind, stored, value.shape());
  result.dtype = value.dtype;
  result.count = value.count;
  if (product(value.shape()) == 0) return result;
  Code code;
  code.statement("return {};", value.at(code, code.place_of("element", value.shape())));
  Job job{.name = current_name, .buffers = {{"output", {result.storage}}}};
  for (std::size_t i = 0; i < code.reads().size(); ++i) job.buffers[input_name(i)] = {code.reads()[i]};
  job.formula = fmt::format(
      "  using Number = {};\n"
      "  static KF_DEVICE Number compute(int element, const char* const* inputs) {{\n{}  }}\n"
      "  static KF_DEVICE void store(char* output, int element, Number value) {{ {} }}\n",
      working_type(stored), code.text(), Code::store(stored));
  jobs.push_back(std::move(job));
  return result;
}

Value Network::dense(const Value& value, DType stored) {
  if (value.formula) return compute(value, stored);
  const Storage& storage = storages[value.storage];
  if (storage.kind == Kind::Constant &&
      (value.stored != stored || !value.view.is_dense() || storage.elements != product(value.shape())))
    return add_constant(gather(storage.data, value.view).as(stored));
  // Kernels move 16 bytes at a time, and take the caller's buffers only from their start.
  const bool aligned =
      storage.kind == Kind::Activation ? place_of(value).byte % 16 == 0 : value.view.offset == 0;
  return value.stored == stored && value.view.is_dense() && aligned ? value : compute(value, stored);
}

}  // namespace kernfit::lowering
