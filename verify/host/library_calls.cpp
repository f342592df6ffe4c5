// What the C and C++ libraries do with pointers. Their own code is never followed.

#include <algorithm>

#include "verify/host/interpreter.h"

namespace kernfit::host {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// The arguments that a function certainly reads or writes through. Thrust's algorithms have the same names.
std::vector<std::size_t> dereferenced_arguments(const Node& callee, const std::string& name) {
  if (callee.parent().kind() == CXCursor_Namespace && callee.parent().name() != "std" &&
      callee.parent().name() != "wmma")
    return {};
  if (is_one_of(name, {"memcpy", "memmove", "memcmp", "strcpy", "strncpy", "strcmp"})) return {0, 1};
  if (is_one_of(name, {"copy", "copy_n", "transform", "equal"})) return {0, 2};
  if (name == "load_matrix_sync") return {1};
  const bool first = name.starts_with("atomic") || name.starts_with("__ld") || name.starts_with("__st") ||
                     is_one_of(name, {"memset", "fread", "fwrite", "strlen", "qsort", "fill", "fill_n",
                                      "iota", "sort", "generate", "accumulate", "reverse", "max_element",
                                      "min_element", "find", "count", "store_matrix_sync"});
  return first ? std::vector<std::size_t>{0} : std::vector<std::size_t>();
}

/// Whether a container's member copies the elements between two pointers.
bool takes_range(const Node& callee) {
  const auto is_pointer = [](const Node& parameter) { return parameter.type().is_pointer(); };
  return (callee.kind() == CXCursor_Constructor || is_one_of(callee.name(), {"assign", "insert"})) &&
         std::ranges::count_if(callee.arguments(), is_pointer) == 2;
}

/// Where a container with this allocator keeps its elements.
MemoryKind memory_of(const Type& allocator) {
  if (!allocator.declaration().in_system_header()) return MemoryKind::Unknown;
  if (allocator.name() == "device_allocator") return MemoryKind::Device;
  return allocator.name() == "allocator" && allocator.declaration().parent().name() == "std"
             ? MemoryKind::Pageable
             : MemoryKind::Unknown;
}

}  // namespace

void Interpreter::copy_memory(const Value& to, const Value& from) {
  const Value copied = state_.load(from).pointers_only();
  state_.forget(to);
  state_.store(to, copied);
}

std::optional<Value> Interpreter::call_allocator(const Call& call) {
  const std::string& name = call.name;
  if (is_one_of(name, {"malloc", "calloc", "realloc", "aligned_alloc", "memalign", "valloc", "strdup",
                       "alloca", "__builtin_alloca", "_mm_malloc"}))
    return allocate(call.site, MemoryKind::Pageable, "from " + name,
                    name == "realloc" ? Value() : Value::unset());
  if (is_one_of(name, {"make_unique", "make_shared", "make_unique_for_overwrite"})) {
    call_other_library_function(call);
    const bool is_class = call.callee.result_type().template_argument(0).is_record() && name != "make_shared";
    // A class may have an operator new of its own.
    return allocate(call.site, is_class ? MemoryKind::Unknown : MemoryKind::Pageable, "from " + name, {});
  }
  if (name == "posix_memalign") {
    state_.store(call.argument(0), allocate(call.site, MemoryKind::Pageable, "from " + name));
    return Value::of(0);
  }
  return std::nullopt;
}

Value Interpreter::call_min_or_max(const Call& call) {
  const bool by_reference = call.callee.result_type().is_reference();
  const auto number = [&](std::size_t i) {
    return (by_reference ? read(call.nodes[i], call.arguments[i]) : call.arguments[i]).number();
  };
  const auto first = number(0);
  const auto second = number(1);
  if (!first || !second) return {};
  return call.argument((*first < *second) == (call.name == "min") ? 0 : 1);
}

std::optional<Value> Interpreter::call_c_library(const Call& call) {
  const std::string& name = call.name;
  if (call.object_type) return std::nullopt;
  for (const std::size_t index : dereferenced_arguments(call.callee, name)) {
    if (index < call.nodes.size() && call.nodes[index].type().is_pointer())
      access(call.site, call.arguments[index]);
  }
  if (auto allocated = call_allocator(call)) return allocated;
  if (name == "memcpy" || name == "memmove") {
    copy_memory(call.argument(0), call.argument(1));
    return call.argument(0);
  }
  if (is_one_of(name, {"exit", "_exit", "_Exit", "quick_exit", "abort", "terminate", "__assert_fail",
                       "__builtin_unreachable", "__builtin_trap", "__trap"})) {
    end_path();
    return Value::unset();
  }
  if (is_one_of(name, {"move", "forward", "addressof"}) && call.arguments.size() == 1)
    return call.argument(0);
  if (name == "__builtin_expect" || name == "free") return call.argument(0);
  if (name == "raw_pointer_cast")
    return call.callee.arguments().front().type().is_reference() ? state_.load(call.argument(0))
                                                                 : call.argument(0);
  if (name == "swap" && call.arguments.size() == 2) {
    const Value first = state_.load(call.argument(0));
    state_.store(call.argument(0), state_.load(call.argument(1)));
    state_.store(call.argument(1), first);
    return Value();
  }
  if ((name == "min" || name == "max") && call.arguments.size() == 2) return call_min_or_max(call);
  return std::nullopt;
}

/// The value of a container, a smart pointer or an iterator is a pointer to its elements.
std::optional<Value> Interpreter::call_standard_class(const Call& call) {
  if (!call.object_type) return std::nullopt;
  const std::string type = call.object_type->name();
  if (is_one_of(type, {"vector", "basic_string", "vector_base", "host_vector", "device_vector", "array"}))
    return call_container(call, *call.object_type);
  const bool is_thrusts = type == "device_ptr" || type == "pointer";
  if (!is_thrusts && !is_one_of(type, {"unique_ptr", "shared_ptr", "__shared_ptr", "__shared_ptr_access",
                                       "span", "__normal_iterator"}))
    return std::nullopt;
  if (call.callee.kind() == CXCursor_Constructor || call.name == "reset" || call.name == "operator=") {
    const std::vector<Node> parameters = call.callee.arguments();
    const bool by_reference = !parameters.empty() && parameters.front().type().is_reference();
    const Value source = by_reference ? state_.load(call.argument(0)) : call.argument(0);
    state_.store(call.object, source.kind == Value::Kind::Pointer ? source : Value());
    return call.object;
  }
  Value pointer = state_.load(call.object);
  if (is_one_of(call.name, {"get", "data", "release"})) return pointer;
  // Thrust copies an element that the host names.
  if (is_thrusts) return std::nullopt;
  if (call.name == "operator*" || call.name == "operator->") return pointer;
  return call.name == "operator[]" ? std::optional(pointer.moved_by(call.argument(0).number()))
                                   : std::nullopt;
}

Value Interpreter::allocate_elements(const Call& call, const Type& container, bool is_from_elsewhere) {
  const bool is_string = container.name() == "basic_string";
  const Type element = container.template_argument(0);
  const bool is_empty = !is_from_elsewhere && (element.is_pointer() || element.is_record()) &&
                        std::ranges::all_of(call.nodes, [](const Node& node) {
                          return node.type().is_integer() || node.children().empty();
                        });
  Value elements = allocate(call.site, memory_of(container.template_argument(is_string ? 2 : 1)),
                            is_string ? "a string's elements" : "a vector's elements",
                            is_empty ? Value::unset() : Value());
  if (is_from_elsewhere) state_.escape(state_.reachable_from(elements), false);
  state_.store(call.object, elements);
  return elements;
}

std::optional<Value> Interpreter::call_container(const Call& call, const Type& type) {
  const std::string& name = call.name;
  const bool is_array = type.name() == "array";
  const bool constructs = call.callee.kind() == CXCursor_Constructor;
  Value elements = is_array ? call.object.into("[0]") : state_.load(call.object);
  if (is_array && constructs) return std::nullopt;
  if (takes_range(call.callee)) access(call.site, call.argument(name == "insert" ? 1 : 0));
  if (!is_array && (constructs || elements.kind != Value::Kind::Pointer))
    elements = allocate_elements(call, type, elements.kind != Value::Kind::Unset);
  if (is_one_of(name, {"data", "c_str", "begin", "cbegin"})) return elements;
  if (is_one_of(name, {"operator[]", "at", "front", "back", "end", "cend"})) {
    if (!call.callee.result_type().is_reference() && !name.ends_with("end")) return Value();
    return elements.moved_by(name == "front" ? std::optional<std::int64_t>(0) : call.argument(0).number());
  }
  if (name == "push_back") {
    state_.store(elements.moved_by(std::nullopt), state_.load(call.argument(0)));
  } else if (name == "swap") {
    return std::nullopt;
  } else if (!constructs && !call.callee.is_const_method() && name != "resize" && name != "reserve") {
    state_.forget(elements);
  }
  return Value();
}

}  // namespace kernfit::host
