#include "interop/t1/fills.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "core/arithmetic.h"
#include "core/files.h"
#include "core/text.h"

namespace kernfit::t1 {
namespace {

namespace fs = std::filesystem;

/// The limit on data that is sent to the worker. Constant and random data is made there, and does not count.
constexpr std::int64_t kMostSentBytes = std::int64_t{256} << 20;
constexpr std::int64_t kStepsForAnElement = 200;

bool fits(DType dtype, double value) {
  if (!is_integer(dtype))
    return dtype == DType::F64 || std::abs(value) <= (dtype == DType::F16 ? 65504 : FLT_MAX);
  const bool is_signed = to_string(dtype).starts_with('i');
  // The value is a double, which holds no larger integer exactly.
  const double limit = std::min(std::ldexp(1.0, 8 * size_of(dtype) - (is_signed ? 1 : 0)), 0x1p53);
  return value == std::floor(value) && value < limit && value >= (is_signed ? -limit : 0);
}

/// From 0 to the FillValue. Data of one sign keeps sums from cancelling, so relative errors mean something.
Fill random_fill(const Entry& argument, DType dtype) {
  const std::optional<Entry> given = argument.find("FillValue");
  double top = given ? given->number() : 0;
  if (top == 0) top = is_integer(dtype) ? 100 : 1;
  if (given) check_fits(dtype, top, *given);
  if (!is_integer(dtype))
    return {.magnitude = 1 << 22, .scale = static_cast<float>(top / 0x1p23), .offset = top / 2};
  // A fill is symmetric around its offset, so an odd top is never drawn. For 1, fractions below 2 are cut
  // off.
  const double half = std::trunc(std::clamp(top, -0x1p24, 0x1p24) / 2);
  if (half == 0)
    return {.magnitude = 1 << 22, .scale = static_cast<float>(top * 0.999 / 0x1p22), .offset = top};
  return {.magnitude = static_cast<std::int32_t>(std::abs(half)), .offset = half};
}

std::string generated(const Entry& source, const Buffer& buffer) {
  const python::Expression expression = source.expression(std::array<std::string, 1>{"i"});
  std::string bytes;
  bytes.reserve(static_cast<std::size_t>(buffer.bytes()));
  for (std::int64_t i = 0, count = buffer.elements(); i < count; ++i) {
    try {
      python::Fuel fuel(kStepsForAnElement);
      double value = expression.evaluate(std::array<python::Value, 1>{i}, fuel).number();
      if (is_integer(buffer.dtype)) value = std::trunc(value);
      check_fits(buffer.dtype, value, source);
      append_element(buffer.dtype, value, bytes);
    } catch (const python::Error& error) {
      source.refuse(fmt::format("it fails at i={}: {}", i, error.what()));
    }
  }
  return bytes;
}

std::string from_file(const Entry& source, const Buffer& buffer, const fs::path& folder) {
  const fs::path path = find_named_file(source, folder);
  if (fs::file_size(path) != static_cast<std::uintmax_t>(buffer.bytes())) {
    source.refuse(fmt::format("{} holds {} bytes, and {} elements of {} take {}", path.string(),
                              fs::file_size(path), buffer.elements(), to_string(buffer.dtype),
                              buffer.bytes()));
  }
  return read_file(path, kMostSentBytes);
}

}  // namespace

void check_fits(DType dtype, double value, const Entry& entry) {
  if (!fits(dtype, value))
    entry.refuse(fmt::format("{} is no value of the type {}", value, to_string(dtype)));
}

bool read_fill(const Entry& argument, const Buffer& buffer, const fs::path& folder, Check& check) {
  const std::optional<Entry> type = argument.find("FillType");
  const std::string_view kind =
      type ? type->choice({"Constant", "Random", "Generator", "BinaryRaw", "Script", "BinaryHDF"})
           : "Constant";
  if (kind == "Constant") {
    const std::optional<Entry> value = argument.find("FillValue");
    if (value) check_fits(buffer.dtype, value->number(), *value);
    check.fills[buffer.name] = {.magnitude = 0, .offset = value ? value->number() : 0};
    return false;
  }
  if (kind == "Random") {
    Fill& fill = check.fills[buffer.name] = random_fill(argument, buffer.dtype);
    const std::optional<Entry> seed = argument.find("RandomSeed");
    if (seed) fill.seed = static_cast<std::uint32_t>(std::fmod(std::abs(seed->number()), 0x1p32));
    return !seed;
  }
  if (kind == "Script" || kind == "BinaryHDF")
    argument.at("FillType")
        .refuse(fmt::format("{} is not supported; save the data as a BinaryRaw file", kind));
  std::int64_t sent = buffer.bytes();
  for (const auto& other : check.contents) sent = saturating_add(sent, std::ssize(other.second));
  const Entry source = argument.at("DataSource");
  if (sent > kMostSentBytes)
    source.refuse(fmt::format("generated data and data from files have a limit of {} MiB in all",
                              kMostSentBytes >> 20));
  check.contents[buffer.name] =
      kind == "Generator" ? generated(source, buffer) : from_file(source, buffer, folder);
  return false;
}

fs::path find_named_file(const Entry& name, const fs::path& folder) {
  std::string typed = name.text();
  std::ranges::replace(typed, '\\', '/');
  for (const fs::path& base : {folder, folder / "..", fs::path()}) {
    std::error_code unreadable;
    if (fs::is_regular_file(base / typed, unreadable)) return base / typed;
  }
  name.refuse(fmt::format("there is no file '{}' in {}", printable(typed),
                          folder.empty() ? "the working folder" : folder.string()));
}

}  // namespace kernfit::t1
