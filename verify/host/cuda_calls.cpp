// What CUDA's runtime and driver do: allocations, copies, questions about the board, opt-ins and launches.

#include <algorithm>

#include "core/text.h"
#include "verify/host/interpreter.h"
#include "verify/kernel_names.h"

namespace kernfit::host {
namespace {

constexpr std::int64_t kMostKernelSteps = 300'000;

struct Allocator {
  std::string_view name;
  MemoryKind memory;
};

constexpr auto kAllocators = std::to_array<Allocator>({
    {"cudaMalloc", MemoryKind::Device},
    {"cudaMallocPitch", MemoryKind::Device},
    {"cudaMallocAsync", MemoryKind::Device},
    {"cudaGetSymbolAddress", MemoryKind::Device},
    {"cuMemAlloc_v2", MemoryKind::Device},
    {"cudaMallocManaged", MemoryKind::Managed},
    {"cuMemAllocManaged", MemoryKind::Managed},
    {"cudaMallocHost", MemoryKind::Pinned},
    {"cudaHostAlloc", MemoryKind::Pinned},
    {"cudaHostGetDevicePointer", MemoryKind::Pinned},
    {"cuMemAllocHost_v2", MemoryKind::Pinned},
    {"cuMemHostAlloc", MemoryKind::Pinned},
});

/// Jetson Thor and DGX Spark. Elsewhere it depends on the system, not on the GPU.
bool shares_pageable_memory(const Target& target) { return target.arch == 110 || target.arch == 121; }

struct Property {
  /// In cudaDeviceProp, and after "cudaDevAttr".
  std::string member;
  std::string_view attribute;
  std::int64_t value;
};

std::vector<Property> properties_of(const Target& target) {
  return {{"major", "ComputeCapabilityMajor", target.arch / 10},
          {"minor", "ComputeCapabilityMinor", target.arch % 10},
          {"warpSize", "WarpSize", 32},
          {"multiProcessorCount", "MultiProcessorCount", target.sm_count},
          {"maxThreadsPerBlock", "MaxThreadsPerBlock", target.threads_per_block},
          {"maxThreadsPerMultiProcessor", "MaxThreadsPerMultiProcessor", target.threads_per_sm},
          {"sharedMemPerBlock", "MaxSharedMemoryPerBlock", target.default_shared},
          {"sharedMemPerBlockOptin", "MaxSharedMemoryPerBlockOptin", target.shared_per_block},
          {"sharedMemPerMultiprocessor", "MaxSharedMemoryPerMultiprocessor", target.shared_per_sm},
          {"pageableMemoryAccess", "PageableMemoryAccess", shares_pageable_memory(target) ? 1 : 0}};
}

/// The name of the enumerator that an argument is; empty where that is not known.
std::string enumerator_name(const Type& type, const Value& value) {
  for (const Node& enumerator : type.declaration().definition().children()) {
    if (enumerator.kind() == CXCursor_EnumConstantDecl && value.number() == enumerator.enumerator_value())
      return enumerator.name();
  }
  return "";
}

KnownDims dims_of(const Value& dims) {
  return {dims.part("x").number(), dims.part("y").number(), dims.part("z").number()};
}

/// The host's side of a kernel is a stub, which Clang names after it.
std::string signature_of(const Value& kernel) {
  if (!kernel.function) return "";
  constexpr std::string_view kStub = "__device_stub__";
  std::string signature = common_signature(kernel.function->symbol());
  const std::size_t at = signature.find(kStub);
  return at != std::string::npos ? signature.erase(at, kStub.size()) : signature;
}

}  // namespace

std::optional<Value> Interpreter::call_cuda(const Call& call) {
  const std::string& name = call.name;
  if (!name.starts_with("cu") || launch_ != nullptr) return std::nullopt;
  if (name == "cudaFuncSetAttribute" && call.nodes.size() == 3) {
    const std::string attribute = enumerator_name(call.callee.arguments()[1].type(), call.argument(1));
    OptIns opt_ins{.large_cluster =
                       attribute.empty() || attribute.ends_with("NonPortableClusterSizeAllowed")};
    if (attribute.empty() || attribute.ends_with("MaxDynamicSharedMemorySize"))
      opt_ins.shared = call.argument(2).number().value_or(INT64_MAX);
    seen_.opt_in(call.site.where(), signature_of(call.argument(0)), opt_ins);
  } else if (name == "cudaLaunchKernelEx") {
    launch_with_config(call);
  } else if (name.starts_with("cudaLaunch") && (name.ends_with("Kernel") || name.ends_with("Kernel_ptsz"))) {
    launch_with_function(call);
  } else if (!call_cuda_memory(call) && !call_cuda_query(call)) {
    return std::nullopt;
  }
  return Value::of(0);
}

bool Interpreter::call_cuda_memory(const Call& call) {
  const std::string& name = call.name;
  if (const auto* allocator = std::ranges::find(kAllocators, name, &Allocator::name);
      allocator != kAllocators.end()) {
    access(call.site, call.argument(0));
    call_other_library_function(call);
    // A pool may hold the host's memory.
    const bool from_pool = name == "cudaMallocAsync" && call.arguments.size() > 3;
    state_.store(call.argument(0),
                 allocate(call.site, from_pool ? MemoryKind::Unknown : allocator->memory, "from " + name));
  } else if (name == "cudaHostRegister" || name == "cuMemHostRegister_v2") {
    seen_.registration(call.site.where());
    state_.pin(call.argument(0));
  } else if (name == "cudaMemcpy" || name == "cudaMemcpyAsync") {
    copy_memory(call.argument(0), call.argument(1));
  } else {
    return false;
  }
  return true;
}

bool Interpreter::call_cuda_query(const Call& call) {
  const std::string& name = call.name;
  has_asked_board_ |=
      contains(name, "Occupancy") || contains(name, "GetAttribute") || contains(name, "Properties");
  Value answer;
  if (name.starts_with("cudaGetDeviceProperties")) {
    for (const Property& property : properties_of(target_))
      answer.parts[property.member] = Value::of(property.value);
  } else if (name == "cudaDeviceGetAttribute" && call.nodes.size() == 3) {
    const std::string attribute = enumerator_name(call.callee.arguments()[1].type(), call.argument(1));
    for (const Property& property : properties_of(target_)) {
      if (attribute == fmt::format("cudaDevAttr{}", property.attribute)) answer = Value::of(property.value);
    }
  } else {
    return false;
  }
  state_.store(call.argument(0), answer);
  return true;
}

void Interpreter::launch_with_chevrons(const Node& expression, const Node& configuration) {
  const Value kernel = evaluate(expression.operands().front());
  const auto sizes = mapped(configuration.arguments(), [&](const Node& size) { return evaluate(size); });
  const auto arguments =
      mapped(expression.arguments(), [&](const Node& argument) { return evaluate(argument); });
  launch(kernel,
         {.grid = dims_of(sizes.at(0)),
          .block = dims_of(sizes.at(1)),
          .shared = sizes.at(2).number(),
          .where = configuration.where()},
         arguments);
}

void Interpreter::launch_with_function(const Call& call) {
  const Value kernel = call.argument(0);
  std::vector<Value> arguments;
  const std::size_t count = kernel.function ? kernel.function->arguments().size() : 0;
  arguments.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    arguments.push_back(state_.load(state_.load(call.argument(3).moved_by(static_cast<std::int64_t>(i)))));
  launch(kernel,
         {.grid = dims_of(call.argument(1)),
          .block = dims_of(call.argument(2)),
          .shared = call.argument(4).number(),
          .cooperative = contains(call.name, "Cooperative"),
          .where = call.site.where()},
         arguments);
}

void Interpreter::launch_with_config(const Call& call) {
  const Value config = state_.load(call.argument(0));
  KnownLaunch known{.grid = dims_of(config.part("gridDim")),
                    .block = dims_of(config.part("blockDim")),
                    .shared = config.part("dynamicSmemBytes").number(),
                    .where = call.site.where()};
  // An attribute is told by the member of its union that was written.
  constexpr std::int64_t kMostAttributes = 16;
  const std::optional<std::int64_t> count = config.part("numAttrs").number();
  for (std::int64_t i = 0; i < std::min(count.value_or(0), kMostAttributes); ++i) {
    const Value attribute = state_.load(config.part("attrs").moved_by(i)).part("val");
    const auto [x, y, z] = dims_of(attribute.part("clusterDim"));
    if (x > 0 && y > 0 && z > 0) known.cluster = {x.value_or(1), y.value_or(1), z.value_or(1)};
    known.cooperative |= attribute.part("cooperative").truth() == true;
  }
  std::vector<Value> arguments;
  for (std::size_t i = 2; i < call.arguments.size(); ++i) {
    const bool is_array = call.nodes[i].type().is_array();
    arguments.push_back(is_array ? call.arguments[i].into("[0]") : state_.load(call.arguments[i]));
  }
  launch(call.argument(1), std::move(known), arguments);
}

void Interpreter::launch(const Value& kernel, KnownLaunch known, const std::vector<Value>& arguments) {
  if (!state_.reached || launch_ != nullptr) return;
  known.guarded = state_.conditional && (has_asked_board_ || !sees_all_);
  SourceLaunch source{signature_of(kernel), std::move(known)};
  if (kernel.function && !shares_pageable_memory(target_)) {
    launch_ = &source;
    const std::vector<Node> parameters = kernel.function->arguments();
    for (std::size_t i = 0; i < std::min(parameters.size(), arguments.size()); ++i)
      list_unknown_pointers(
          parameters[i].name().empty() ? fmt::format("parameter {}", i + 1) : parameters[i].name(),
          parameters[i].type(), arguments[i]);
    follow_kernel(*kernel.function, arguments);
    launch_ = nullptr;
  }
  seen_.launch(std::move(source), sees_all_);
}

void Interpreter::follow_kernel(const Node& kernel, const std::vector<Value>& arguments) {
  std::set<int> reachable;
  for (const Value& argument : arguments) reachable.merge(state_.reachable_from(argument));
  if (std::ranges::none_of(reachable,
                           [&](int id) { return state_.find(id)->memory == MemoryKind::Pageable; }))
    return;
  const auto leave_unchecked = [&](std::string_view reason) {
    launch_->unchecked.push_back(
        fmt::format("whether the kernel dereferences the pageable memory that it gets: {}", reason));
  };
  if (!kernel.definition().is_function()) return leave_unchecked("its body is elsewhere");
  const State before = state_;
  const auto saved = std::tuple(std::exchange(steps_left_, kMostKernelSteps), early_ends_, exits_);
  const std::size_t frames = frames_.size();
  try {
    enter(kernel.definition(), {.site = kernel, .callee = kernel, .arguments = arguments}, {});
    if (launch_->findings.empty() && launch_->warnings.empty())
      leave_unchecked("no certain access was found");
  } catch (const OutOfSteps&) {
    while (frames_.size() > frames) frames_.pop_back();
    state_ = before;
    state_.escape(reachable, true);
    leave_unchecked("it is too long to follow");
  }
  // A kernel may mend a pointer in device memory, and its trap does not end the host's path.
  state_.join(before);
  state_.conditional = before.conditional;
  std::tie(steps_left_, early_ends_, exits_) = saved;
}

void Interpreter::list_unknown_pointers(const std::string& name, const Type& type, const Value& value) {
  if (type.is_record() && type.name().starts_with("(lambda")) {
    const auto is_pointer = [](const Node& field) { return field.type().is_pointer(); };
    const auto is_known = [&](const auto& capture) {
      return state_.load(capture.second).kind == Value::Kind::Pointer;
    };
    if (std::ranges::count_if(type.fields(), is_pointer) > std::ranges::count_if(value.parts, is_known))
      launch_->unchecked.push_back(
          fmt::format("where the pointers that '{}' captures come from", printable(name)));
  } else if (type.is_record()) {
    for (const Node& field : type.fields())
      list_unknown_pointers(name + "." + field.name(), field.type(), value.part(field.name()));
  } else if ((type.is_pointer() || (type.is_array() && !contains(name, "."))) && value.number() != 0 &&
             !value.function) {
    const auto is_in = [&](MemoryKind memory) { return object_in(memory, value) != nullptr; };
    if (std::ranges::none_of(
            std::array{MemoryKind::Pageable, MemoryKind::Device, MemoryKind::Managed, MemoryKind::Pinned},
            is_in))
      launch_->unchecked.push_back(fmt::format("where the pointer '{}' comes from", printable(name)));
  }
}

}  // namespace kernfit::host
