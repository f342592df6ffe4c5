#include "model/lowering/network.h"

#include <algorithm>
#include <ranges>

#include "core/arithmetic.h"
#include "core/text.h"
#include "kernels/ops/workload_keys.h"
#include "model/graph/node_context.h"

namespace kernfit::lowering {

using Kind = Network::Storage::Kind;

/// Enough for a shape, or the pads of one.
constexpr std::int64_t kMostKnownElements = 64;

namespace {

/// The distance between the pixels of a stored value whose last axis is adjacent, or else 0.
std::int64_t pitch_of(const Value& value) {
  if (value.formula || value.shape().empty() || product(value.shape()) == 0) return 0;
  const std::int64_t channels = value.shape().back();
  const std::optional<Strided> rows = value.view.reshaped({product(value.shape()) / channels, channels});
  return rows && rows->shape[0] > 1 && (rows->strides[1] == 1 || channels == 1) && rows->strides[0] > channels
             ? rows->strides[0]
             : 0;
}

/// Its tensors become the job's next inputs. "compute" gives the routine its Number.
void add_member(Network::Job& job, std::string_view name, const expr::Code& code) {
  const std::size_t first = job.buffers.size() - 1;
  for (std::size_t i = 0; i < code.tensors().size(); ++i)
    job.buffers[input_name(first + i)] = {code.tensors()[i]};
  const std::string_view type = expr::cuda_type(code.type());
  if (name == "compute") job.formula += fmt::format("  using Number = {};\n", type);
  job.formula += fmt::format(
      "  static KF_DEVICE {} {}(int element, const char* const* inputs, Sizes sizes) {{\n{}{}  }}\n", type,
      name, first > 0 ? fmt::format("    inputs += {};\n", first) : "", code.cuda());
}

}  // namespace

std::string output_job_name(const std::string& output) {
  return fmt::format("output '{}'", printable(output));
}

std::string input_name(std::size_t number) { return fmt::format("input{}", number); }

std::string key_of(const expr::Code& code) {
  return fmt::format("{}\n{}", fmt::join(code.tensors(), " "), code.cuda());
}

Expr element_variable() { return expr::variable("element", DType::I32); }

Expr flat_element(const Value& value, const Expr& position) {
  const Index place = place_of(position, value.shape());
  return if_else(value.has(place),
                 value.is_flat() ? value.reshaped({product(value.shape())}).at({position}) : value.at(place),
                 0);
}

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
  if (data.elements() <= kMostKnownElements) value.known = std::make_shared<HostTensor>(data);
  storages.back().data = std::move(data);
  return value;
}

Value Network::add_input(std::string name, DType dtype, const Shape& shape, const RangedShape& sizes) {
  const Value value = add_storage(Kind::Input, dtype, shape);
  storages.back().number = inputs.size();
  inputs.push_back({std::move(name), dtype, shape, {}, sizes});
  return sizes.empty() ? value : unpacked(value, sizes);
}

void Network::add_output(std::string name, const Value& value) {
  const RangedShape sizes = ranged_shape(value);
  Extents counts = value.extents;
  std::erase_if(counts, [&](const auto& entry) { return !sizes[entry.first].is_constant(); });
  // A generated kernel may read past a run's shape.
  const auto reads_it = [&](const Job& job) {
    return !job.operation && std::ranges::any_of(job.buffers, [&](const auto& buffer) {
      return buffer.first != "output" && buffer.second.storage == value.storage;
    });
  };
  const bool is_whole =
      counts.empty() && is_packed(value, value.dtype) && storages[value.storage].kind == Kind::Activation &&
      !storages[value.storage].is_cut && storages[value.storage].elements == product(value.shape()) &&
      (ranges.empty() || (storages[value.storage].is_exact && std::ranges::none_of(jobs, reads_it)));
  Storage& storage =
      storages[is_whole ? value.storage : compute_packed(value, value.dtype, Kind::Output).storage];
  storage.kind = Kind::Output;
  storage.number = outputs.size();
  outputs.push_back({std::move(name), value.dtype, value.shape(), {}, sizes});
  expect(counts.size() <= 1, "more than one of its sizes depends on the data");
  for (const auto& [axis, extent] : counts)
    outputs.back().count = {compute(Value::listed(DType::I32, {}, {extent}), DType::I32, Kind::State).storage,
                            axis};
}

Value Network::compute(const Value& value, DType stored, Kind kind) {
  const auto code = std::make_shared<const expr::Code>(cast(flat_element(value, element_variable()), stored));
  const std::string key = fmt::format("{} {} {}", to_string(stored), product(value.shape()), key_of(*code));
  const auto made = computed.find(key);
  // One that has become an output is the caller's, and may be read only from its start.
  if (kind == Kind::Activation && made != computed.end() && storages[made->second].kind != Kind::Output)
    return Value{value.dtype, Strided::dense(value.shape()), {}, made->second, stored}.with(value.extents);
  const bool is_constant = kind == Kind::Activation && reads_only_constants(*code);
  Value result = add_storage(is_constant ? Kind::Constant : kind, stored, value.shape());
  result.dtype = value.dtype;
  result.extents = value.extents;
  if (kind == Kind::Activation) computed[key] = result.storage;
  if (is_constant) {
    storages.back().code = code;
  } else if (product(value.shape()) > 0) {
    jobs.push_back(job_for(current_name, {code, value.shape()}, {result.storage}));
  }
  return result;
}

bool Network::reads_only_constants(const expr::Code& code) const {
  return !code.has_run_sizes() && std::ranges::all_of(code.tensors(), [&](StorageId id) {
    return storages[id].kind == Kind::Constant;
  });
}

Network::Job Network::job_for(std::string name, Mapping mapping, const Place& output) const {
  Job job{.name = std::move(name),
          .buffers = {{"output", output}},
          .pattern = {.elements = product(mapping.shape)},
          .nodes = current_nodes};
  for (std::size_t i = 0; const StorageId input : mapping.code->tensors())
    job.buffers[input_name(i++)] = {input};
  job.mapping = std::move(mapping);
  return job;
}

void Network::add_job(const Pattern& pattern, StorageId output, const std::map<std::string, Expr>& members,
                      std::string_view declarations) {
  Job job{
      .name = current_name, .buffers = {{"output", {output}}}, .pattern = pattern, .nodes = current_nodes};
  for (const auto& [name, member] : members) add_member(job, name, expr::Code(member));
  job.formula += declarations;
  if (pattern.elements > 0) jobs.push_back(std::move(job));
}

void Network::drop_unread_jobs() {
  std::vector<bool> is_read(storages.size());
  std::vector<Job> kept;
  for (Job& job : std::views::reverse(jobs)) {
    if (!job.operation) {
      const StorageId output = job.buffers.at("output").storage;
      if (storages[output].kind == Kind::Activation && !is_read[output]) continue;
    }
    for (const auto& buffer : job.buffers) is_read[buffer.second.storage] = true;
    kept.push_back(std::move(job));
  }
  jobs.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

bool Network::is_dense(const Value& value, DType stored) const {
  if (value.formula || value.stored != stored || !value.view.is_dense()) return false;
  const Storage& storage = storages[value.storage];
  // Kernels move 16 bytes at a time, and take the caller's buffers only from their start.
  const bool aligned = storage.kind == Kind::Activation ? place_of(value).byte % Pitches::kAlignment == 0
                                                        : value.view.offset == 0;
  return aligned && (storage.kind != Kind::Constant || storage.elements == product(value.shape()));
}

bool Network::is_slice(const Value& value, DType stored) const {
  const std::int64_t pitch = value.stored == stored ? pitch_of(value) : 0;
  const auto is_aligned = [&](std::int64_t elements) {
    return elements * size_of(stored) % Pitches::kAlignment == 0;
  };
  return pitch > 0 && pitch <= kLargestSide && storages[value.storage].kind == Kind::Activation &&
         is_aligned(pitch) && is_aligned(value.view.offset) &&
         product(value.shape()) / value.shape().back() * pitch <= kMostElements;
}

Value Network::dense(const Value& value, DType stored) {
  if (!is_dense(value, stored)) return compute(value, stored);
  if (value.view.offset != 0) storages[value.storage].is_cut = true;
  return value;
}

Value Network::dense_or_slice(const Value& value, DType stored) {
  if (!value.extents.empty() || !is_slice(value, stored)) return dense(value, stored);
  storages[value.storage].is_cut = true;
  return value;
}

void Network::store(const Value& value, const Value& slice) {
  const Place place = place_of(slice);
  if (!value.formula && value.storage == slice.storage && value.view.offset == slice.view.offset &&
      pitch_of(value) == place.pitch)
    return;
  Mapping mapping = packed_mapping(value, slice.stored);
  mapping.pitch = place.pitch;
  jobs.push_back(job_for(current_name, std::move(mapping), place));
}

Network::Place Network::place_of(const Value& stored) {
  const std::int64_t pitch = pitch_of(stored);
  return {stored.storage, stored.view.offset * size_of(stored.stored), pitch > 0 ? stored.shape().back() : 0,
          pitch};
}

std::pair<std::int64_t, std::int64_t> Network::bytes_moved(const Job& job) const {
  std::pair<std::int64_t, std::int64_t> bytes;
  const auto add = [&](const std::string& buffer, std::int64_t elements) {
    const Storage& storage = storages[job.buffers.at(buffer).storage];
    (storage.kind == Kind::Constant ? bytes.first : bytes.second) +=
        std::min(elements, storage.elements) * size_of(storage.dtype);
  };
  if (job.operation) {
    for (const Buffer& buffer : job.operation->operands()) add(buffer.name, buffer.elements());
    return bytes;
  }
  add("output", job.pattern.elements);
  for (std::size_t i = 0; job.buffers.contains(input_name(i)); ++i)
    add(input_name(i),
        saturating_multiply(job.pattern.elements, job.mapping ? job.mapping->code->loads()[i] : 1));
  return bytes;
}

}  // namespace kernfit::lowering
