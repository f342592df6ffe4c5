#include "interop/t1/arguments.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/text.h"
#include "interop/t1/fills.h"

namespace kernfit::t1 {
namespace {

constexpr std::size_t kMostArguments = 256;
constexpr std::int64_t kMostElements = std::int64_t{1} << 40;

struct Type {
  DType dtype = DType::F32;
  /// 4 for a float4; for a custom type, its bytes.
  std::int64_t lanes = 1;
};

constexpr std::array<std::pair<std::string_view, DType>, 18> kTypes = {{{"float", DType::F32},
                                                                        {"double", DType::F64},
                                                                        {"half", DType::F16},
                                                                        {"bfloat16", DType::Bf16},
                                                                        {"float32", DType::F32},
                                                                        {"float64", DType::F64},
                                                                        {"int", DType::I32},
                                                                        {"uint", DType::U32},
                                                                        {"bool", DType::U8},
                                                                        {"int8", DType::I8},
                                                                        {"uint8", DType::U8},
                                                                        {"int16", DType::I16},
                                                                        {"uint16", DType::U16},
                                                                        {"int32", DType::I32},
                                                                        {"uint32", DType::U32},
                                                                        {"int64", DType::I64},
                                                                        {"uint64", DType::U64},
                                                                        {"custom", DType::U8}}};

std::int64_t count_at(const Entry& entry, const Parameters& parameters) {
  python::List values(parameters.names.size());
  const python::Expression expression = entry.expression(parameters.names);
  for (const std::size_t name : expression.reads()) values[name] = parameters.all_values(name);
  const std::optional<std::int64_t> count = whole_number(entry.evaluate(parameters.names, values));
  if (count && *count >= 1 && *count <= kMostElements) return *count;
  entry.refuse(fmt::format(
      "it must be a whole number from 1 to 2**40{}",
      expression.reads().empty() ? "" : "; all configs share it, so write max(name) for a parameter"));
}

Type type_of(const Entry& argument, const Parameters& parameters) {
  const Entry entry = argument.at("Type");
  const std::string typed = name_key(entry.text());
  if (typed == "f16" || typed == "fp16" || typed == "bf16" || typed == "f32" || typed == "fp32")
    return {parse_dtype(typed)};
  // As in T1, "float16" is a vector of sixteen floats.
  for (const auto& [name, dtype] : std::span(kTypes).first(3)) {
    for (const std::int64_t lanes : {2, 3, 4, 8, 16}) {
      if (typed == fmt::format("{}{}", name, lanes)) return {dtype, lanes};
    }
  }
  std::vector<std::string_view> names(kTypes.size());
  std::ranges::transform(kTypes, names.begin(), [](const auto& type) { return type.first; });
  const auto place = static_cast<std::size_t>(std::ranges::find(names, entry.choice(names)) - names.begin());
  return {kTypes.at(place).second, typed == "custom" ? count_at(argument.at("TypeSize"), parameters) : 1};
}

/// A default tolerance, which allows for long reductions in another order.
Tolerance usual_tolerance(DType dtype) {
  if (is_integer(dtype)) return {};
  const float share = dtype == DType::F64   ? 1e-10F
                      : dtype == DType::F32 ? 1e-4F
                      : dtype == DType::F16 ? 5e-3F
                                            : 2e-2F;
  return {.relative = share, .of_typical = share};
}

Tolerance tolerance_of(const Entry& reference, DType dtype) {
  const std::optional<Entry> given = reference.find("ValidationThreshold");
  const std::optional<Entry> method = reference.find("ValidationMethod");
  const std::string_view kind =
      method ? method->choice({"SideBySideComparison", "SideBySideRelativeComparison", "AbsoluteDifference"})
             : "";
  if (!given) return usual_tolerance(dtype);
  if (given->number() < 0 || given->number() > 1e30) given->refuse("it must be from 0 to 1e30");
  const auto threshold = static_cast<float>(given->number());
  if (kind == "SideBySideRelativeComparison") return {.relative = threshold};
  return {.absolute = threshold, .total = kind == "AbsoluteDifference" ? threshold : 0};
}

class ArgumentReader {
 public:
  ArgumentReader(const Parameters& parameters, std::filesystem::path folder, std::string_view code)
      : parameters_(parameters), folder_(std::move(folder)), code_(code) {}

  KernelArguments read(const Entry& kernel) && {
    const std::vector<Entry> arguments = kernel.elements_at("Arguments");
    if (arguments.size() > kMostArguments)
      kernel.at("Arguments").refuse(fmt::format("there may be at most {}", kMostArguments));
    for (const Entry& argument : arguments) add(argument);

    // Only what has a reference can be compared with one; and if the file marks outputs, the rest is scratch.
    const std::vector<Entry> references = kernel.elements_at("ReferenceArguments");
    result_.has_references = !references.empty();
    for (Buffer& buffer : result_.plan.buffers) {
      const bool is_compared =
          references.empty() && (marked_.empty() || std::ranges::count(marked_, buffer.name) > 0);
      if (buffer.role != BufferRole::Scratch || !is_compared) continue;
      buffer.role = BufferRole::Output;
      result_.check.tolerances[buffer.name] = usual_tolerance(buffer.dtype);
    }
    for (const Entry& reference : references) add_reference(reference);
    return std::move(result_);
  }

 private:
  void add(const Entry& argument) {
    argument.refuse_slips({"Name", "Type", "Size", "TypeSize", "MemoryType", "MemType", "AccessType",
                           "FillType", "FillValue", "DataSource", "RandomSeed", "Output"});
    const std::optional<Entry> given = argument.find("Name");
    const std::string name = given ? printable(given->text()) : fmt::format("argument_{}", names_.size());
    if (std::ranges::count(names_, name) > 0)
      argument.refuse(fmt::format("there is an argument '{}' already", name));
    names_.push_back(name);

    const Type type = type_of(argument, parameters_);
    const std::string_view memory = argument.at("MemoryType").choice({"Vector", "Scalar", "Local", "Symbol"});
    if (memory == "Scalar") return add_scalar(argument, name, type);
    const bool is_sized = memory != "Symbol" || argument.find("Size");
    Buffer buffer{.name = name,
                  .dtype = type.dtype,
                  .shape = {saturating_multiply(is_sized ? count_at(argument.at("Size"), parameters_) : 1,
                                                type.lanes)}};
    if (memory == "Local") {
      result_.dynamic_shared = saturating_add(result_.dynamic_shared, buffer.bytes());
      return;
    }
    const std::optional<Entry> space = argument.find("MemType");
    if (memory == "Symbol" || (space && name_key(space->text()) == "constant"))
      buffer.variable = argument.at("Name").text();
    if (memory == "Symbol" && !contains(code_, buffer.variable))
      argument.at("Name").refuse(fmt::format("the kernel's source has no variable '{}'", name));
    if (memory == "Vector") result_.passed.push_back(name);
    add_buffer(argument, std::move(buffer));
  }

  void add_scalar(const Entry& argument, const std::string& name, const Type& type) {
    if (type.lanes != 1) argument.at("Type").refuse("a scalar must be a single number");
    const Entry value = argument.at("FillValue");
    check_fits(type.dtype, value.number(), value);
    result_.plan.scalars.push_back({name, type.dtype, value.number()});
    result_.passed.push_back(name);
  }

  void add_buffer(const Entry& argument, Buffer buffer) {
    const std::optional<Entry> access = argument.find("AccessType");
    const std::optional<Entry> output = argument.find("Output");
    const bool is_marked = output && output->number() != 0;
    const bool is_read_only = access && access->choice({"ReadOnly", "WriteOnly", "ReadWrite"}) == "ReadOnly";
    if (is_marked) marked_.push_back(buffer.name);

    // The kernel may read what it writes, or write only a part, so each run starts from a fresh copy.
    Buffer source = buffer;
    const bool is_written = (is_marked || !is_read_only) && buffer.variable.empty();
    if (is_written) source.name += " at the start";
    if (read_fill(argument, source, folder_, result_.check)) result_.unseeded.push_back(source.name);
    result_.plan.buffers.push_back(source);
    if (!is_written) return;
    buffer.role = BufferRole::Scratch;
    buffer.starts_as = source.name;
    result_.plan.buffers.push_back(std::move(buffer));
  }

  void add_reference(const Entry& reference) {
    reference.refuse_slips({"TargetName", "FillType", "FillValue", "DataSource", "RandomSeed",
                            "ValidationMethod", "ValidationThreshold"});
    const Entry target = reference.at("TargetName");
    const std::string name = printable(target.text());
    if (std::ranges::count(names_, name) == 0)
      target.refuse(fmt::format("there is no argument '{}'; {}", name, suggest(name, names_)));
    const auto buffer = std::ranges::find(result_.plan.buffers, name, &Buffer::name);
    if (buffer == result_.plan.buffers.end() || buffer->role == BufferRole::Input)
      target.refuse(fmt::format("'{}' is no vector that the kernel may write", name));
    if (buffer->role == BufferRole::Output) target.refuse(fmt::format("'{}' has a reference already", name));
    buffer->role = BufferRole::Output;
    if (read_fill(reference, *buffer, folder_, result_.check))
      reference.refuse("a random reference needs a RandomSeed");
    result_.check.tolerances[name] = tolerance_of(reference, buffer->dtype);
  }

  const Parameters& parameters_;
  std::filesystem::path folder_;
  std::string_view code_;
  KernelArguments result_;
  std::vector<std::string> names_;
  /// The arguments with `"Output": 1`.
  std::vector<std::string> marked_;
};

}  // namespace

KernelArguments read_arguments(const Entry& kernel, const Parameters& parameters,
                               const std::filesystem::path& folder, std::string_view code) {
  return ArgumentReader(parameters, folder, code).read(kernel);
}

}  // namespace kernfit::t1
